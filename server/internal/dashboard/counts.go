package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/orderd/orderd/internal/orderspec"
)

// counts are the unfinished calls over all replicas, and the attempts that have
// ended on this one. They come from the metrics, because GetPool counts a
// scheduled order as queued, and one that awaits its callback as running.
type counts struct {
	Queued, Running, Retrying, Scheduled, Awaiting int64

	succeeded             int64
	workers, busyWorkers  int64
	jobs                  failingJobs
	orders, notifications methodCounts // These are in the counts above as well.
}

// OldestWait is the age of the oldest order that is queued, running or retrying.
func (c counts) OldestWait() time.Duration { return c.orders.oldest }

type methodCounts struct {
	unfinished, queued, retrying int64
	oldest                       time.Duration
	paced                        bool
	attempts                     attempts
}

// causes are the values of the label by which the metrics tell errors apart.
var causes = [...]string{"rejected", "throttled", "unreachable", "timed_out", "other"}

// attempts sums up some attempts that have ended.
type attempts struct {
	count, seconds float64
	errors         [len(causes)]float64
}

// plus returns the sum of a and factor times b.
func (a attempts) plus(factor float64, b attempts) attempts {
	a.count += factor * b.count
	a.seconds += factor * b.seconds
	for i := range a.errors {
		a.errors[i] += factor * b.errors[i]
	}
	return a
}

func (a attempts) failed() (n float64) {
	for _, count := range a.errors {
		n += count
	}
	return n
}

// answered reports whether the backend took or rejected any of the orders.
func (a attempts) answered() bool {
	return a.count > a.failed() || a.errors[slices.Index(causes[:], "rejected")] > 0
}

// latency is the mean run time, or zero if no attempt has ended.
func (a attempts) latency() time.Duration {
	return time.Duration(a.seconds / max(a.count, 1) * float64(time.Second))
}

// readCounts calls no service and needs no token: it learns only what /metrics
// tells everybody. It returns nil if the store did not answer.
func (d *Dashboard) readCounts() *counts {
	c := counts{jobs: failingJobs{}}
	byState := map[string]*int64{
		"queued": &c.Queued, "running": &c.Running, "retrying": &c.Retrying, "scheduled": &c.Scheduled, "awaiting": &c.Awaiting,
	}
	byMethod := map[string]*methodCounts{orderMethod: &c.orders, orderspec.NotificationMethod: &c.notifications}
	storeAnswered := false
	families, _ := d.config.Metrics.Gather() // It returns whatever it could gather.
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, pair := range metric.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			value := int64(metric.GetGauge().GetValue() + metric.GetCounter().GetValue())
			method := cmp.Or(byMethod[labels["method"]], new(methodCounts))
			switch name, count, cause := family.GetName(), byState[labels["state"]], slices.Index(causes[:], labels["cause"]); {
			case name == "orderd_calls" && count != nil:
				storeAnswered = true
				*count += value
				method.add(labels["state"], value)
			case name == "orderd_oldest_call_age_seconds":
				method.oldest = time.Duration(value) * time.Second
			case name == "orderd_job_failing_seconds":
				c.jobs[labels["name"]] = time.Duration(value) * time.Second
			case name == "orderd_workers":
				c.workers = value
			case name == "orderd_workers_busy":
				c.busyWorkers = value
			case name == "orderd_paced":
				method.paced = value > 0
			case name == "orderd_attempt_run_seconds":
				runs := metric.GetHistogram()
				method.attempts.count, method.attempts.seconds = float64(runs.GetSampleCount()), runs.GetSampleSum()
			case name == "orderd_attempt_errors_total" && cause >= 0:
				method.attempts.errors[cause] = float64(value)
			case name == "orderd_attempts_total" && labels["outcome"] == "succeeded":
				c.succeeded += value
			}
		}
	}
	if !storeAnswered {
		return nil
	}
	return &c
}

func (m *methodCounts) add(state string, calls int64) {
	m.unfinished += calls
	switch state {
	case "queued":
		m.queued = calls
	case "retrying":
		m.retrying = calls
	}
}
