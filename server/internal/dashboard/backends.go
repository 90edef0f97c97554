package dashboard

import (
	"cmp"
	"slices"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	// longSilence is how long a backend that has orders waiting may go without an answer or a fetch.
	longSilence = time.Minute
	// outageOrders is how many orders must fail in that time for the backend to be blamed, and not the orders.
	outageOrders = 3
)

// A backlog is the unfinished calls of one method, over all its backends.
type backlog struct {
	Queued, Running, Retrying, Scheduled, Awaiting int64
	OldestWait                                     time.Duration
}

func (b backlog) unfinished() int64 {
	return b.Queued + b.Running + b.Retrying + b.Scheduled + b.Awaiting
}

func backlogOf(pool *activev1.Pool, method string) (sum backlog) {
	for _, b := range pool.GetBackends() {
		if b.GetMethod() == method {
			sum.Queued += b.GetQueued()
			sum.Running += b.GetRunning()
			sum.Retrying += b.GetRetrying()
			sum.Scheduled += b.GetScheduled()
			sum.Awaiting += b.GetAwaiting()
			sum.OldestWait = max(sum.OldestWait, age(b.GetOldestTime()))
		}
	}
	return sum
}

// statusOf returns nil for a method that the replica does not run.
func statusOf(pool *activev1.Pool, method string) *activev1.MethodStatus {
	for _, status := range pool.GetMethods() {
		if status.GetMethod() == method {
			return status
		}
	}
	return nil
}

type backendRow struct {
	*activev1.Backend
	Switch *pauseSwitch // nil unless it is a backend of orders
	State  condition
}

// A condition says how a backend is doing. One that has a Remark is news for the top of the overview.
type condition struct {
	Tone          tone
	Label, Remark string
}

func (b backendRow) waiting() int64 { return b.GetQueued() + b.GetRetrying() }

func (b backendRow) judge() condition {
	// A backend that has had nothing to do is silent with good reason.
	silence := age(b.GetOldestTime())
	if b.GetAnswerTime() != nil {
		silence = min(silence, age(b.GetAnswerTime()))
	}
	inProgress := b.GetRunning() + b.GetAwaiting()
	switch silent := silence >= longSilence; {
	case b.GetUnknown() && b.waiting() > 0:
		return condition{bad, "Unknown", "is not in this replica's backends file"}
	case b.Switch != nil && b.Switch.Limit.GetPaused():
		return condition{warn, "Paused", ""}
	case silent && b.GetFetches() && inProgress == 0:
		return condition{bad, "Not fetching", "has fetched nothing here for " + duration(silence)}
	case silent && b.GetRetrying() > 0 && b.GetRetrying()+b.GetRunning() >= outageOrders:
		return condition{bad, "Down", "has taken no order here for " + duration(silence)}
	case b.GetPaced() && b.waiting() > 0:
		return condition{warn, "Paced", "turns so many orders away that this replica sends them slowly"}
	case b.GetRetrying() > 0:
		return condition{warn, "Errors", ""}
	case b.waiting()+inProgress > 0:
		return condition{busy, "Working", ""}
	default:
		return condition{Label: "Idle"}
	}
}

// backendRows returns the backends of orders, those in trouble first, and then those again with all others after them.
func (v poolView) backendRows() (ofOrders, all []backendRow) {
	var others []backendRow
	for _, backend := range v.GetBackends() {
		row, rows := backendRow{Backend: backend}, &others
		if backend.GetMethod() == orderMethod {
			row.Switch, rows = v.switchFor(backendKind, backend.GetName()), &ofOrders
		}
		row.State = row.judge()
		*rows = append(*rows, row)
	}
	// Busy and idle backends share a rank, or their rows would change places at every refresh.
	rank := map[tone]int{bad: -2, warn: -1}
	slices.SortStableFunc(ofOrders, func(a, b backendRow) int { return cmp.Compare(rank[a.State.Tone], rank[b.State.Tone]) })
	return ofOrders, slices.Concat(ofOrders, others)
}
