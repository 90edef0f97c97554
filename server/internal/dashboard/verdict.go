package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	// lateNotification is how long a notification that has not failed may wait before the overview says so.
	lateNotification = time.Minute
	// slowWait is how long orders may be queued before the overview calls that slow.
	slowWait = 10 * time.Second
)

// A tone is a CSS class that says how worried to be.
type tone string

const (
	good tone = "good"
	busy tone = "busy"
	warn tone = "warn"
	bad  tone = "bad"
)

type health struct {
	Tone     tone
	Headline string
	Findings []finding
}

type finding struct{ Text, Link string }

type findings []finding

// count adds a finding about n things, unless there are none.
func (f *findings) count(n int64, noun, problem, link string) {
	if n > 0 {
		*f = append(*f, finding{fmt.Sprintf("%s %s %s", humanize.Comma(n), english.PluralWord(int(n), noun, ""), problem), link})
	}
}

// diagnose says what an operator should know of a server that is up.
func (v overviewView) diagnose() health {
	holds, problems := v.holds(), slices.Concat(v.Pool.Counts.jobs.findings(), v.problems())
	all := slices.Concat(holds, v.symptoms(), problems)
	switch pausedAccounts := v.Pool.pausedAccounts(); {
	case v.Pool.GetPaused() || limitsOn("", v.Pool.Pool).pauseEveryAccount():
		return health{warn, "Paused", all}
	case v.paced():
		return health{warn, "Pacing a failing backend", all}
	case len(problems) > 0:
		return health{warn, "Needs attention", all}
	case v.slow() && (pausedAccounts == 0 || v.full() || v.limited()): // The orders of a paused account are meant to wait.
		return health{warn, "Slow", all}
	case pausedAccounts > 0:
		return health{warn, "Partly paused", all}
	case v.full():
		return health{busy, "Working at capacity", all}
	case v.limited():
		return health{busy, "Working at a limit", all}
	default:
		return health{good, "Healthy", []finding{{Text: "The store is up and nothing is stuck"}}}
	}
}

// paced leaves out pacing that has nothing to slow down. Only a healthy answer ends
// pacing, so it stays on if the orders that met the outage were all cancelled.
func (v overviewView) paced() bool {
	orders := v.Pool.Counts.orders
	return orders.paced && orders.queued+orders.retrying > 0
}

func (v overviewView) full() bool { return v.Pool.Counts.Queued > 0 && !v.Pool.hasIdleWorker() }

// limited reports whether a limit keeps queued orders from a worker that is idle.
func (v overviewView) limited() bool {
	switch {
	case v.Pool.Counts.orders.queued == 0:
		return false
	case len(v.Waiting) == 0: // The accounts have not been counted since these orders came.
		return v.Pool.holding("") == activev1.Wait_WAIT_LIMIT
	default:
		return slices.ContainsFunc(v.Waiting, func(a waitingAccount) bool { return a.For == activev1.Wait_WAIT_LIMIT })
	}
}

// slow needs both an old order and a queue that has lasted. The oldest order may be
// one that runs for long, and a busy queue may never be empty although it moves fast.
func (v overviewView) slow() bool {
	orders := v.Pool.Counts.orders
	return orders.queued > 0 && min(orders.oldest, v.trend.queuedFor) >= slowWait
}

// holds lists what keeps orders from starting.
func (v overviewView) holds() (found findings) {
	switch {
	case v.Pool.GetPaused():
		return findings{{Text: "Orders are accepted, but no replica starts any"}}
	case limitsOn("", v.Pool.Pool).pauseEveryAccount():
		return findings{{"Orders are accepted, but a limit pauses them all", "/pool#limits"}}
	}
	if v.paced() {
		found = append(found, finding{Text: "The backend turns so many orders away that this replica sends them slowly"})
	}
	if v.full() {
		// Not all of them need wait for a worker: a lookup may be in line behind its order.
		found.count(v.Pool.Counts.Queued, "call", "queued, and no worker is free", "/tickets?state=queued")
	}
	if v.limited() {
		found = append(found, finding{"A limit holds orders back", "/pool#limits"})
	}
	found.count(v.Pool.pausedAccounts(), "account", "paused", "/pool#limits")
	return found
}

// symptoms says how slow it is, if orders are slow.
func (v overviewView) symptoms() (found findings) {
	if !v.slow() {
		return nil
	}
	found = findings{{Text: "The oldest order has waited " + duration(v.Pool.Counts.orders.oldest)}}
	if v.trend.stalledFor >= slowWait {
		found = append(found, finding{Text: "None has finished on this replica in the last " + duration(v.trend.stalledFor)})
	}
	if v.full() && v.trend.latency > 0 {
		found = append(found, finding{Text: "The backend takes " + duration(v.trend.latency) + " for an order"})
	}
	return found
}

// problems lists what has gone wrong, or is about to.
func (v overviewView) problems() (found findings) {
	found.count(int64(len(v.Stuck.Failed.GetOrders())), "order", "out of attempts", "/orders?status=failed")
	if len(found) > 0 && v.Stuck.Failed.GetNextPageToken() != "" {
		found[0].Text = "At least " + found[0].Text
	}
	counts, notifications := v.Pool.Counts, v.Pool.Counts.notifications
	found.count(counts.Retrying-notifications.retrying, "call", "waiting to retry", "/tickets?state=retrying")
	if notifications.retrying > 0 {
		found.count(notifications.unfinished, "notification", "undelivered", "/notifications?state=retrying")
	} else if notifications.oldest >= lateNotification {
		found.count(notifications.unfinished, "notification", "undelivered", "/notifications?state=queued")
	}
	var atRisk int64
	for _, worker := range v.Pool.Busy {
		if worker.risk() >= warnPercent {
			atRisk++
		}
	}
	found.count(atRisk, "worker", "nearing a watchdog limit", "/pool")
	found.count(v.Pool.GetAbandoned(), "handler", "abandoned and still running", "/pool")
	return found
}
