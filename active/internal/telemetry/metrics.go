// Package telemetry holds the runtime's metrics, spans and log attributes.
package telemetry

import (
	"iter"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// A Cause classifies a failed attempt by what it says about the backend.
type Cause string

const (
	Rejected    Cause = "rejected"
	Throttled   Cause = "throttled"
	Unreachable Cause = "unreachable"
	TimedOut    Cause = "timed_out"
	OtherError  Cause = "other"
)

const byCause = ", by cause: rejected, throttled (a 429), unreachable (a webhook gave no answer, or a command did not start), " +
	"timed_out (ended by the watchdog) or other."

// Metrics counts what happens in one process. Its labels come from the protos and the routes, never from callers.
type Metrics struct {
	wait, run                               *prometheus.HistogramVec
	attempts, errors, failures, lateAnswers *prometheus.CounterVec
	backendErrors, undoFailures             *prometheus.CounterVec
	successes, refusals, expiries           *prometheus.CounterVec
	commitSize, commitSeconds               prometheus.Histogram
	commitErrors                            prometheus.Counter
}

// NewMetrics returns Metrics that are not registered yet; see [Collector].
func NewMetrics() *Metrics {
	histogram := func(name, help string, first, factor float64, count int) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Namespace: "orderd", Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(first, factor, count)}
	}
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Namespace: "orderd", Name: name, Help: help}
	}
	return &Metrics{
		wait:          prometheus.NewHistogramVec(histogram("call_wait_seconds", "Time from acceptance, or the start time, to the first attempt.", 0.001, 4, 12), []string{"method"}),
		run:           prometheus.NewHistogramVec(histogram("attempt_run_seconds", "Run time of attempts, without any wait for a callback.", 0.001, 4, 11), []string{"method"}),
		attempts:      prometheus.NewCounterVec(counter("attempts_total", "Attempts whose end is stored. The outcome error includes rejections."), []string{"method", "outcome"}),
		errors:        prometheus.NewCounterVec(counter("attempt_errors_total", "Attempts that did not succeed"+byCause), []string{"method", "cause"}),
		backendErrors: prometheus.NewCounterVec(counter("backend_errors_total", "Attempts at a backend that did not succeed"+byCause), []string{"method", "backend", "cause"}),
		undoFailures:  prometheus.NewCounterVec(counter("undo_failures_total", "Attempts at an undoing that failed or were rejected, and must be retried."), []string{"method", "backend"}),
		failures:      prometheus.NewCounterVec(counter("calls_failed_total", "Calls that were rejected or ran out of attempts."), []string{"method", "cause"}),
		successes:     prometheus.NewCounterVec(counter("calls_succeeded_total", "Calls that succeeded, however many steps they took."), []string{"method"}),
		refusals:      prometheus.NewCounterVec(counter("calls_refused_total", "Calls that found the queue full, those in batches too."), []string{"method"}),
		expiries:      prometheus.NewCounterVec(counter("calls_expired_total", "Calls that were cancelled by their expiry time."), []string{"method"}),
		lateAnswers:   prometheus.NewCounterVec(counter("late_answers_total", "Answers that came for calls that were cancelled, whose work may have been done."), []string{"method"}),
		commitSize:    prometheus.NewHistogram(histogram("commit_size", "Accepts, claims and changes in one commit.", 1, 2, 10)),
		commitSeconds: prometheus.NewHistogram(histogram("commit_seconds", "Latency of commits, the sync to disk included.", 0.00025, 2, 14)),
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

// Method holds the metrics that every attempt of one method adds to.
type Method struct {
	wait, run prometheus.Observer
}

// Of starts a method's series at zero, so that an alert sees the first rise.
func (m *Metrics) Of(method string, backends iter.Seq[string]) *Method {
	for _, counter := range []*prometheus.CounterVec{m.successes, m.refusals, m.expiries, m.lateAnswers} {
		counter.WithLabelValues(method)
	}
	for _, outcome := range outcomeNames {
		m.attempts.WithLabelValues(method, outcome)
	}
	for _, cause := range []Cause{Rejected, Throttled, Unreachable, TimedOut, OtherError} {
		m.errors.WithLabelValues(method, string(cause))
		for backend := range backends {
			m.backendErrors.WithLabelValues(method, backend, string(cause))
		}
	}
	for _, cause := range failureCauses {
		m.failures.WithLabelValues(method, cause)
	}
	return &Method{m.wait.WithLabelValues(method), m.run.WithLabelValues(method)}
}

// Waited records how long a call waited for its first attempt.
func (m *Method) Waited(d time.Duration) { m.wait.Observe(max(d, 0).Seconds()) }

// Ran records how long an attempt ran.
func (m *Method) Ran(d time.Duration) { m.run.Observe(d.Seconds()) }

// Committed counts a commit, and the calls that it has finished. A nil plan stands for one that failed.
func (m *Metrics) Committed(planned *plan.Plan, took time.Duration) {
	if planned == nil {
		m.commitErrors.Inc()
		return
	}
	for _, c := range planned.Finished {
		m.Finished(c)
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

// Ended counts an attempt whose end is stored.
func (m *Metrics) Ended(method string, outcome activev1.Outcome) {
	m.attempts.WithLabelValues(method, outcomeNames[outcome]).Inc()
}

// Failed counts an attempt whose handler did not succeed.
func (m *Metrics) Failed(at call.Backend, cause Cause) {
	m.errors.WithLabelValues(at.Method, string(cause)).Inc()
	m.backendErrors.WithLabelValues(at.Method, at.Name, string(cause)).Inc()
}

// UndoFailures returns a backend's counter of failed undoings. The first call starts it at zero.
func (m *Metrics) UndoFailures(at call.Backend) prometheus.Counter {
	return m.undoFailures.WithLabelValues(at.Method, at.Name)
}

// Refused counts a call that has found the queue full.
func (m *Metrics) Refused(method string) { m.refusals.WithLabelValues(method).Inc() }

// Finished counts a call, unless somebody has cancelled it.
func (m *Metrics) Finished(c *call.Call) {
	switch cause, failed := failureCauses[c.State]; {
	case failed:
		m.failures.WithLabelValues(c.Method, cause).Inc()
	case c.State == call.Succeeded:
		m.successes.WithLabelValues(c.Method).Inc()
	case c.CancelledByExpiry():
		m.expiries.WithLabelValues(c.Method).Inc()
	}
}

// AnsweredLate counts an answer to a call that was cancelled.
func (m *Metrics) AnsweredLate(method string) { m.lateAnswers.WithLabelValues(method).Inc() }

// Totals returns what has been counted for a method.
func (m *Metrics) Totals(method string) *activev1.Totals {
	read := func(metric prometheus.Metric) *dto.Metric {
		var value dto.Metric
		_ = metric.Write(&value) // A counter or a histogram always can.
		return &value
	}
	count := func(counter *prometheus.CounterVec, labels ...string) int64 {
		return int64(read(counter.WithLabelValues(labels...)).GetCounter().GetValue())
	}
	errors := func(cause Cause) int64 { return count(m.errors, method, string(cause)) }
	histogram, _ := m.run.WithLabelValues(method).(prometheus.Histogram)
	runs := read(histogram).GetHistogram()
	return &activev1.Totals{
		Succeeded: count(m.successes, method), Refused: count(m.refusals, method), Expired: count(m.expiries, method), LateAnswers: count(m.lateAnswers, method),
		Attempts: int64(runs.GetSampleCount()), RunSeconds: runs.GetSampleSum(), RejectedCalls: count(m.failures, method, failureCauses[call.Rejected]),
		Rejected: errors(Rejected), Throttled: errors(Throttled), Unreachable: errors(Unreachable), TimedOut: errors(TimedOut), OtherErrors: errors(OtherError),
	}
}

func (m *Metrics) collectors() []prometheus.Collector {
	return []prometheus.Collector{
		m.wait, m.run, m.attempts, m.errors, m.backendErrors, m.undoFailures, m.failures, m.successes, m.refusals, m.expiries, m.lateAnswers,
		m.commitSize, m.commitSeconds, m.commitErrors,
	}
}
