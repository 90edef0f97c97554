package dashboard

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// timelineEntries is the most audit entries on a call's page. The rest are a link away.
const timelineEntries = 50

// A timeline is what has happened to a call, oldest first.
type timeline struct {
	Moments     []moment
	Afterwards  []*activev1.AuditEntry // made since the call finished, as an erasure is
	Dropped     int                    // attempts that the ticket no longer keeps
	MoreEntries bool
}

// A moment is an audit entry, or else an attempt, or several in a row that failed alike.
type moment struct {
	Entry *activev1.AuditEntry

	*activev1.Attempt       // the last of them
	First             int32 // the number of the first
	Backend, Receipt  string
	Rejected          bool // The failure is the backend's answer, and no fault.
	Took              time.Duration
	Bars              []bar
}

// A bar places an attempt on the stretch of time that the timeline covers, in percent.
type bar struct{ Left, Width float64 }

func (m moment) time() time.Time { return cmp.Or(m.Entry.GetTime(), m.GetStartTime()).AsTime() }

func (m moment) failedLike(other moment) bool {
	return m.GetFailure() != nil && proto.Equal(m.GetFailure(), other.GetFailure()) &&
		m.GetOutcome() == other.GetOutcome() && m.GetStep() == other.GetStep() && m.GetUndo() == other.GetUndo()
}

// timelineOf takes a nil order for a call that is no order.
func timelineOf(ticket *activev1.Ticket, order *ordersv1.OrderDetails, trail *activev1.ListAuditEntriesResponse, now time.Time) timeline {
	t := timeline{Dropped: int(ticket.GetAttemptCount()) - len(ticket.GetAttempts()), MoreEntries: trail.GetNextPageToken() != ""}
	var moments []moment
	for _, entry := range slices.Backward(trail.GetEntries()) {
		if finish := ticket.GetFinishTime(); finish != nil && entry.GetTime().AsTime().After(finish.AsTime()) {
			t.Afterwards = append(t.Afterwards, entry)
		} else {
			moments = append(moments, moment{Entry: entry})
		}
	}
	attempts := layOut(ticket, now)
	addBackends(attempts, order)
	for i, m := range attempts {
		attempts[i].Rejected = rejects(m.Attempt, order)
	}
	// The entries are put first and the sort is stable, because a retry can share its time with the attempt that it starts.
	moments = append(moments, attempts...)
	slices.SortStableFunc(moments, func(a, b moment) int { return a.time().Compare(b.time()) })
	for _, m := range moments {
		if last := len(t.Moments) - 1; last >= 0 && m.failedLike(t.Moments[last]) {
			m.First, m.Bars = t.Moments[last].First, append(t.Moments[last].Bars, m.Bars...)
			t.Moments = t.Moments[:last]
		}
		t.Moments = append(t.Moments, m)
	}
	return t
}

// layOut spreads the attempts from the start of the first to the end of the call, or of its wait for a callback.
func layOut(ticket *activev1.Ticket, now time.Time) (moments []moment) {
	const thinnest = 1.0 // so that an attempt of milliseconds shows beside a pause of minutes
	end := cmp.Or(ticket.GetFinishTime(), ticket.GetStallTime(), timestamppb.New(now))
	for _, attempt := range ticket.GetAttempts() {
		origin, start := ticket.GetAttempts()[0].GetStartTime().AsTime(), attempt.GetStartTime().AsTime()
		whole, took := end.AsTime().Sub(origin), cmp.Or(attempt.GetEndTime(), timestamppb.New(now)).AsTime().Sub(start)
		width := max(percent(took, whole), thinnest)
		moments = append(moments, moment{
			Attempt: attempt, First: attempt.GetNumber(), Took: took, Bars: []bar{{min(percent(start.Sub(origin), whole), 100-width), width}},
		})
	}
	return moments
}

// addBackends says of each attempt where it went, and gives each of a step's receipts to the last attempt that got one.
func addBackends(attempts []moment, order *ordersv1.OrderDetails) {
	for i := range attempts {
		attempts[i].Backend = order.GetBackend()
	}
	for _, step := range order.GetSteps() {
		receipts := map[bool]string{false: step.GetReceipt(), true: step.GetUndoReceipt()} // by whether the attempt undoes
		for i, m := range slices.Backward(attempts) {
			if m.GetStep() != step.GetName() {
				continue
			}
			attempts[i].Backend = step.GetBackend()
			if m.GetOutcome() == activev1.Outcome_OUTCOME_SUCCEEDED {
				attempts[i].Receipt = receipts[m.GetUndo()]
				delete(receipts, m.GetUndo())
			}
		}
	}
}

// rejects reports whether an attempt's failure is the reason for which the order, or its step, stands rejected.
func rejects(attempt *activev1.Attempt, order *ordersv1.OrderDetails) bool {
	reason := attempt.GetFailure().GetMessage()
	for _, step := range order.GetSteps() {
		if step.GetName() == attempt.GetStep() {
			return reason != "" && reason == step.GetReason() && step.GetState() == ordersv1.StepState_STEP_STATE_REJECTED
		}
	}
	return reason != "" && reason == order.GetReason() && order.GetStatus() == ordersv1.Status_STATUS_REJECTED
}
