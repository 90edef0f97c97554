package dashboard

import (
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

const (
	// lateNotification is how long a notification that has not failed may wait before the overview says so.
	lateNotification = time.Minute
	// slowWait is how long an order may wait, with no pause or limit to excuse it, before the overview calls that slow.
	slowWait = 10 * time.Second

	// The overview remembers a mishap for as long as its rule in deploy/alerts.yml does.
	lately          = 15 * time.Minute
	refusalMemory   = 10 * time.Minute
	rejectionMemory = 30 * time.Minute
	fewRejections   = 4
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
	Findings findings
}

type finding struct{ Text, Link string }

type findings []finding

func (f *findings) add(link, format string, args ...any) {
	*f = append(*f, finding{fmt.Sprintf(format, args...), link})
}

// count adds a finding about n things, unless there are none.
func (f *findings) count(n int64, noun, problem, link string) {
	if n > 0 {
		f.add(link, "%s %s %s", humanize.Comma(n), english.PluralWord(int(n), noun, ""), problem)
	}
}

// backends adds the remarks on the backends whose condition has a tone.
func (f *findings) backends(pool poolView, t tone) {
	remarkable := slices.DeleteFunc(slices.Clone(pool.OrderBackends), func(b backendRow) bool { return b.State.Tone != t || b.State.Remark == "" })
	for _, b := range firstRows(remarkable) {
		f.add("/orders?backend="+url.QueryEscape(b.GetName()), "Backend %s %s", b.GetName(), b.State.Remark)
	}
}

// diagnose says what an operator should know of a server that is up. Whatever fires an alert is among its findings.
func diagnose(pool poolView, stuck *stuck, past *history) health {
	var pacing, slowness findings
	pacing.backends(pool, warn)
	if wait := pool.survey().GetUnheldWait().AsDuration(); wait >= slowWait && pool.Orders.unfinished() > 0 {
		slowness.add("", "An order has waited %s", duration(wait))
		if latency := past.since(time.Minute, pool.Pool).latency(); latency >= time.Second {
			slowness.add("", "The backend takes %s for an attempt", duration(latency))
		}
	}
	held := holdsOn(pool)
	verdicts := []health{
		{warn, "Paused", held.all},
		{bad, "Needs attention", alarms(pool, stuck, past)},
		{warn, "Pacing a failing backend", pacing},
		{warn, "Needs attention", problems(pool, past)},
		{warn, "Slow", slowness},
		{warn, "Partly paused", held.some},
		{busy, "Working at capacity", held.workers},
		{busy, "Working at a limit", held.limit},
	}
	verdicts = slices.DeleteFunc(verdicts, func(h health) bool { return len(h.Findings) == 0 })
	if len(verdicts) == 0 {
		return health{good, "Healthy", findings{{Text: "The store is up and nothing is stuck"}}}
	}
	for _, lesser := range verdicts[1:] {
		verdicts[0].Findings = append(verdicts[0].Findings, lesser.Findings...)
	}
	return verdicts[0]
}

// holds is what keeps orders from starting.
type holds struct{ all, some, workers, limit findings }

func holdsOn(pool poolView) (held holds) {
	paused, limited := map[switchKind]int64{}, false
	for _, l := range pool.LimitRows() {
		switch {
		case l.GetMethod() != orderMethod:
		case l.Switch != nil:
			paused[l.Switch.Kind]++
		case l.GetPaused():
			held.all = findings{{"Orders are accepted, but a limit pauses them all", "/pool#limits"}}
		case l.GetMaxRunning() > 0 || l.GetMaxPerSecond() > 0:
			limited = true
		}
	}
	if pool.GetPaused() {
		held.all = findings{{Text: "Orders are accepted, but no replica starts any"}}
	}
	held.some.count(paused[backendKind], "backend", "paused", "/pool#limits")
	held.some.count(paused[accountKind], "account", "paused", "/pool#limits")
	switch {
	case held.all != nil || pool.Orders.Queued == 0:
	case 4*len(pool.Busy) >= 3*len(pool.GetWorkers()): // The rest may be kept for other backends and accounts.
		held.workers.count(pool.Orders.Queued, "order", "queued, and the workers are busy", "/orders?status=accepted")
	case limited:
		held.limit.add("/pool#limits", "A limit may be holding orders back")
	}
	return held
}

// alarms lists what loses orders, or leaves them stuck until somebody acts.
func alarms(pool poolView, stuck *stuck, past *history) (found findings) {
	found.failingJobs(pool.GetFailingJobs())
	if statusOf(pool.Pool, orderMethod).GetFull() {
		found.add("", "The queue is full")
	}
	found.count(past.since(refusalMemory, pool.Pool).of((*activev1.Totals).GetRefused), "order", "refused for lack of room in the last "+duration(refusalMemory), "")
	found.backends(pool, bad)
	found.count(int64(len(pool.survey().GetFailingUndoKeys())), "order", "with a step that fails to be undone", "#stuck")
	found.count(int64(len(pool.survey().GetStallingKeys())), "order", "left unanswered again and again", "#stuck")
	if stuck.MoreFailed {
		found.add("/orders?status=failed", "Over %d orders failed", stuck.Failed)
	} else {
		found.count(stuck.Failed, "order", "failed", "/orders?status=failed")
	}
	// The counter misses what other replicas have expired, and the list may be full of other cancels.
	expired := max(stuck.expired, past.since(lately, pool.Pool).of((*activev1.Totals).GetExpired))
	found.count(expired, "order", "expired in the last "+duration(lately), "/orders?status=cancelled")
	// A backend may reject at once and confirm hours later, so its promises count as well.
	recent := past.since(rejectionMemory, pool.Pool)
	if recent.of((*activev1.Totals).GetRejectedCalls) > max(fewRejections, recent.of((*activev1.Totals).GetSucceeded)+recent.awaiting) {
		found.add("/orders?status=rejected", "More orders were rejected than confirmed in the last %s", duration(rejectionMemory))
	}
	return found
}

// problems lists what may mend by itself, or is about to go wrong.
func problems(pool poolView, past *history) (found findings) {
	found.count(pool.Orders.Retrying, "order", "waiting to retry", "/orders?status=retrying")
	found.count(backlogOf(pool.Pool, lookupMethod).Retrying, "lookup", "waiting to retry", "/tickets?state=retrying")
	if notifications := backlogOf(pool.Pool, orderspec.NotificationMethod); notifications.Retrying > 0 {
		found.count(notifications.unfinished(), "notification", "undelivered", "/notifications?state=retrying")
	} else if notifications.OldestWait >= lateNotification {
		found.count(notifications.unfinished(), "notification", "undelivered", "/notifications?state=queued")
	}
	found.count(past.since(lately, pool.Pool).of((*activev1.Totals).GetLateAnswers), "cancelled order", "answered by the backend, so goods may have shipped", "/audit")
	var atRisk int64
	for _, worker := range pool.Busy {
		if worker.risk() >= warnPercent {
			atRisk++
		}
	}
	found.count(atRisk, "worker", "nearing a watchdog limit", "/pool#workers")
	found.count(pool.GetAbandoned(), "handler", "abandoned and still running", "/pool#workers")
	return found
}
