package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pool"
)

// What is read from the store and the pool at each scrape.
var (
	callsDesc     = describe("calls", "Unfinished calls over all replicas.", "method", "state")
	oldestDesc    = describe("oldest_call_age_seconds", "Age of the oldest unfinished call, leaving out those that wait for their start time or a callback.", "method")
	pausedDesc    = describe("paused", "1 while the pool is paused.")
	pacedDesc     = describe("paced", "1 while this replica slows a method down, because so many of its calls fail.", "method")
	storeUpDesc   = describe("store_up", "1 while the store takes commits.")
	leaseDesc     = describe("lease_held", "1 while this replica holds its lease. Always 1 on SQLite.")
	workersDesc   = describe("workers", "Size of the pool.")
	busyDesc      = describe("workers_busy", "Workers that run an attempt.")
	replacedDesc  = describe("workers_replaced_total", "Workers that the watchdog replaced.")
	abandonedDesc = describe("handlers_abandoned", "Handlers of replaced workers that have not returned.")
	failingDesc   = describe("job_failing_seconds", "For how long every pass of a background job has failed. 0 while it works, or the whole store is down.", "name")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("orderd_"+name, help, labels, nil)
}

// Reading is how things stand at a scrape.
type Reading struct {
	Pool               pool.Status
	StoreUp, LeaseHeld bool
	Paced              map[string]bool          // By method.
	Failing            map[string]time.Duration // By job.
	// The rest is what only the store knows. Tally is nil while that cannot be read.
	Paused bool
	Tally  call.Tally
	Oldest map[string]time.Duration // By method.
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
	for method, paced := range reading.Paced {
		gauge(pacedDesc, oneIf(paced), method)
	}
	for job, long := range reading.Failing {
		gauge(failingDesc, long.Seconds(), job)
	}
	if reading.Tally != nil {
		gauge(pausedDesc, oneIf(reading.Paused))
	}
	for method, counts := range reading.Tally {
		gauge(callsDesc, float64(counts.Queued), method, "queued")
		gauge(callsDesc, float64(counts.Running), method, "running")
		gauge(callsDesc, float64(counts.Retrying), method, "retrying")
		gauge(callsDesc, float64(counts.Scheduled), method, "scheduled")
		gauge(callsDesc, float64(counts.Awaiting), method, "awaiting")
		gauge(oldestDesc, reading.Oldest[method].Seconds(), method)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
