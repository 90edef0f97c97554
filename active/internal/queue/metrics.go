package queue

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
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
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("orderd_"+name, help, labels, nil)
}

// metrics is a prometheus.Collector. Its labels come from the protos, never from callers.
type metrics struct {
	queue                                   *Queue
	wait, run                               *prometheus.HistogramVec
	attempts, errors, failures, lateAnswers *prometheus.CounterVec
	commitSize, commitSeconds               prometheus.Histogram
	commitErrors                            prometheus.Counter

	mu      sync.Mutex
	methods []*method
}

func newMetrics(q *Queue) *metrics {
	histogram := func(name, help string, first, factor float64, count int) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Namespace: "orderd", Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(first, factor, count)}
	}
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Namespace: "orderd", Name: name, Help: help}
	}
	return &metrics{
		queue:         q,
		wait:          prometheus.NewHistogramVec(histogram("call_wait_seconds", "Time from acceptance, or the start time, to the first attempt.", 0.001, 4, 12), []string{"method"}),
		run:           prometheus.NewHistogramVec(histogram("attempt_run_seconds", "Run time of attempts.", 0.001, 4, 11), []string{"method"}),
		attempts:      prometheus.NewCounterVec(counter("attempts_total", "Attempts that ended."), []string{"method", "outcome"}),
		errors:        prometheus.NewCounterVec(counter("attempt_errors_total", "Attempts whose handler did not succeed, by what went wrong."), []string{"method", "cause"}),
		failures:      prometheus.NewCounterVec(counter("calls_failed_total", "Calls that were rejected or ran out of attempts."), []string{"method", "cause"}),
		lateAnswers:   prometheus.NewCounterVec(counter("late_answers_total", "Answers that came for calls that were cancelled."), []string{"method"}),
		commitSize:    prometheus.NewHistogram(histogram("commit_size", "Accepts, claims and changes in one commit.", 1, 2, 10)),
		commitSeconds: prometheus.NewHistogram(histogram("commit_seconds", "Latency of commits.", 0.00025, 2, 14)),
		commitErrors:  prometheus.NewCounter(counter("commit_errors_total", "Commits that failed.")),
	}
}

var (
	failureCauses = map[call.State]string{call.Rejected: "rejected", call.Exhausted: "exhausted"}
	outcomeNames  = func() map[activev1.Outcome]string {
		names := map[activev1.Outcome]string{}
		for number, name := range activev1.Outcome_name {
			names[activev1.Outcome(number)] = strings.ToLower(strings.TrimPrefix(name, "OUTCOME_"))
		}
		delete(names, activev1.Outcome_OUTCOME_UNSPECIFIED)
		return names
	}()
)

func outcomeName(outcome activev1.Outcome) string { return outcomeNames[outcome] }

// announce starts a method's series at zero, so that an alert sees the first rise.
func (m *metrics) announce(of *method) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.methods = append(m.methods, of)
	method := of.Name
	of.waitSeconds, of.runSeconds = m.wait.WithLabelValues(method), m.run.WithLabelValues(method)
	m.lateAnswers.WithLabelValues(method)
	for _, outcome := range outcomeNames {
		m.attempts.WithLabelValues(method, outcome)
	}
	for _, why := range troubles {
		m.errors.WithLabelValues(method, string(why))
	}
	for _, cause := range failureCauses {
		m.failures.WithLabelValues(method, cause)
	}
}

func (m *metrics) committed(planned *plan.Plan, took time.Duration) {
	for _, c := range planned.Finished {
		m.finished(c)
	}
	size := planned.Answered()
	for _, c := range planned.Started {
		if c.Revision > 1 { // A call that starts as it arrives is counted already.
			size++
		}
	}
	if size > 0 {
		m.commitSize.Observe(float64(size))
		m.commitSeconds.Observe(took.Seconds())
	}
}

func (m *metrics) ended(c *call.Call, outcome activev1.Outcome) {
	m.attempts.WithLabelValues(c.Method, outcomeName(outcome)).Inc()
}

func (m *metrics) finished(c *call.Call) {
	if cause, failed := failureCauses[c.State]; failed {
		m.failures.WithLabelValues(c.Method, cause).Inc()
	}
}

func (m *metrics) counted() []prometheus.Collector {
	return []prometheus.Collector{m.wait, m.run, m.attempts, m.errors, m.failures, m.lateAnswers, m.commitSize, m.commitSeconds, m.commitErrors}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{callsDesc, oldestDesc, pausedDesc, pacedDesc, storeUpDesc, leaseDesc, workersDesc, busyDesc, replacedDesc, abandonedDesc} {
		out <- desc
	}
	for _, collector := range m.counted() {
		collector.Describe(out)
	}
}

// Collect implements prometheus.Collector. While the store is down, it leaves
// out what only the store knows.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, collector := range m.counted() {
		collector.Collect(out)
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	q := m.queue
	status := q.pool.Status()
	gauge(workersDesc, float64(len(status.Workers)))
	gauge(busyDesc, float64(status.Busy))
	gauge(abandonedDesc, float64(status.Abandoned))
	out <- prometheus.MustNewConstMetric(replacedDesc, prometheus.CounterValue, float64(status.Replaced))
	gauge(storeUpDesc, oneIf(q.Failure() == nil))
	gauge(leaseDesc, oneIf(!q.leaseLost.Load()))
	m.mu.Lock()
	methods := m.methods
	m.mu.Unlock()
	for _, method := range methods {
		gauge(pacedDesc, oneIf(method.pacer.active()), method.Name)
	}

	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout/2)
	defer cancel()
	stats, err := q.store.Stats(ctx)
	if err != nil {
		return
	}
	gauge(pausedDesc, oneIf(stats.Paused))
	for _, method := range methods {
		stats.Tally.Add(method.Name, call.Queued, 0)
	}
	for method, counts := range stats.Tally {
		gauge(callsDesc, float64(counts.Queued), method, "queued")
		gauge(callsDesc, float64(counts.Running), method, "running")
		gauge(callsDesc, float64(counts.Retrying), method, "retrying")
		gauge(callsDesc, float64(counts.Scheduled), method, "scheduled")
		gauge(callsDesc, float64(counts.Awaiting), method, "awaiting")
		gauge(oldestDesc, q.longestWait(stats.Oldest[method]).Seconds(), method)
	}
}

func (q *Queue) longestWait(starts []call.Time) (longest time.Duration) {
	for _, since := range starts {
		longest = max(longest, q.clock.age(since, q.store.Now()))
	}
	return longest
}

// NoteLateAnswer logs and counts an answer to a call that was cancelled.
func (q *Queue) NoteLateAnswer(c *call.Call, succeeded bool) {
	q.metrics.lateAnswers.WithLabelValues(c.Method).Inc()
	logger(q.config.Logger, c, spanOf(c)).Error("an answer came for a call that was cancelled, so its work may have been done", "succeeded", succeeded)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
