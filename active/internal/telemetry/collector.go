package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pool"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// What is read from the store and the pool at each scrape.
var (
	callsDesc     = describe("calls", "Unfinished calls over all replicas.", "method", "state")
	oldestDesc    = describe("oldest_call_age_seconds", "Age of the oldest queued, running or retrying call, from its start time if it has one.", "method")
	pausedDesc    = describe("paused", "1 while the whole pool is paused. A paused account or backend does not count.")
	pacedDesc     = describe("paced", "1 while this replica slows down for any backend of a method.", "method")
	storeUpDesc   = describe("store_up", "1 while the store takes commits.")
	leaseDesc     = describe("lease_held", "1 while this replica holds its lease. Always 1 on SQLite.")
	workersDesc   = describe("workers", "Size of the pool.")
	busyDesc      = describe("workers_busy", "Workers that run an attempt.")
	replacedDesc  = describe("workers_replaced_total", "Workers that the watchdog replaced.")
	abandonedDesc = describe("handlers_abandoned", "Handlers of replaced workers that have not returned.")
	failingDesc   = describe("job_failing_seconds", "For how long every pass of a background job has failed. 0 while it works, or the whole store is down.", "name")
	unheldDesc    = describe("unheld_wait_seconds", "The longest wait at its current step of a call that no pause or limit holds back, at the last survey. "+
		"A rate holds calls back while more wait than it would start in 10 seconds, and max_running while it is reached.", "method")
	stuckDesc = describe("stuck_calls", "Calls whose backend was silent, or failed to undo a step, in the last two attempts. "+
		"The survey looks at the 100 oldest in each state that are tried again.", "method", "cause")

	backendCallsDesc   = describe("backend_calls", "Unfinished calls at a backend, over all replicas.", "method", "backend", "state")
	backendOldestDesc  = describe("backend_oldest_call_age_seconds", "Age of a backend's oldest queued or retrying call.", "method", "backend")
	backendPacedDesc   = describe("backend_paced", "1 while this replica slows down for a backend.", "method", "backend")
	backendKnownDesc   = describe("backend_known", "0 if calls are at a backend that this replica lacks.", "method", "backend")
	backendFetchesDesc = describe("backend_fetches", "1 for a backend that fetches its work.", "method", "backend")
	backendSilentDesc  = describe("backend_silent_seconds", "Time since a backend last answered or asked this replica, or since the replica learned of it.", "method", "backend")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("orderd_"+name, help, labels, nil)
}

// Reading is how things stand at a scrape.
type Reading struct {
	Pool               pool.Status
	StoreUp, LeaseHeld bool
	Backends           []Backend
	Failing            map[string]time.Duration    // By job.
	Surveys            map[string]*activev1.Survey // By method.
	// The rest is what only the store knows. Oldest is nil while that cannot be read.
	Paused bool
	Oldest map[string]time.Duration // By method.
}

// Backend is how a backend stands: one that this process knows, or that unfinished calls are at.
type Backend struct {
	call.Backend
	call.Counts
	Oldest time.Duration // The age of its oldest queued or retrying call.
	// The rest is this process's own.
	Known, Fetches, Paced bool
	Errors                int64
	Learned, Answered     time.Time
}

// Collector is a prometheus.Collector of the Metrics, and of a Reading that it takes at each scrape.
type Collector struct {
	Metrics *Metrics
	Read    func() Reading
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		callsDesc, oldestDesc, pausedDesc, pacedDesc, storeUpDesc, leaseDesc, workersDesc, busyDesc, replacedDesc, abandonedDesc, failingDesc,
		unheldDesc, stuckDesc,
		backendCallsDesc, backendOldestDesc, backendPacedDesc, backendKnownDesc, backendFetchesDesc, backendSilentDesc,
	} {
		out <- desc
	}
	for _, collector := range c.Metrics.collectors() {
		collector.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	for _, collector := range c.Metrics.collectors() {
		collector.Collect(out)
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	reading := c.Read()
	gauge(workersDesc, float64(len(reading.Pool.Workers)))
	gauge(busyDesc, float64(reading.Pool.Busy))
	gauge(abandonedDesc, float64(reading.Pool.Abandoned))
	out <- prometheus.MustNewConstMetric(replacedDesc, prometheus.CounterValue, float64(reading.Pool.Replaced))
	gauge(storeUpDesc, oneIf(reading.StoreUp))
	gauge(leaseDesc, oneIf(reading.LeaseHeld))
	for job, long := range reading.Failing {
		gauge(failingDesc, long.Seconds(), job)
	}
	for method, survey := range reading.Surveys {
		gauge(unheldDesc, survey.GetUnheldWait().AsDuration().Seconds(), method)
		gauge(stuckDesc, float64(len(survey.GetStallingKeys())), method, "silent")
		gauge(stuckDesc, float64(len(survey.GetFailingUndoKeys())), method, "undo")
	}
	calls := func(desc *prometheus.Desc, counts call.Counts, labels ...string) {
		for state, count := range map[string]int64{
			"queued": counts.Queued, "running": counts.Running, "retrying": counts.Retrying, "scheduled": counts.Scheduled, "awaiting": counts.Awaiting,
		} {
			gauge(desc, float64(count), append(labels, state)...)
		}
	}
	stored, paced, tally := reading.Oldest != nil, map[string]bool{}, call.Tally{}
	for _, b := range reading.Backends {
		tally[b.Backend] = b.Counts
		gauge(backendKnownDesc, oneIf(b.Known), b.Method, b.Name)
		if b.Known {
			paced[b.Method] = paced[b.Method] || b.Paced
			gauge(backendPacedDesc, oneIf(b.Paced), b.Method, b.Name)
			gauge(backendFetchesDesc, oneIf(b.Fetches), b.Method, b.Name)
			gauge(backendSilentDesc, min(time.Since(b.Learned), time.Since(b.Answered)).Seconds(), b.Method, b.Name)
		}
		if stored {
			calls(backendCallsDesc, b.Counts, b.Method, b.Name)
			gauge(backendOldestDesc, b.Oldest.Seconds(), b.Method, b.Name)
		}
	}
	for method, paced := range paced {
		gauge(pacedDesc, oneIf(paced), method)
	}
	if stored {
		gauge(pausedDesc, oneIf(reading.Paused))
		for method, counts := range tally.ByMethod() {
			calls(callsDesc, counts, method)
			gauge(oldestDesc, reading.Oldest[method].Seconds(), method)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
