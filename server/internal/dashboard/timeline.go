package dashboard

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// timelineEntries is the most audit entries on a call's page. The rest are a link away.
const timelineEntries = 50

// A timeline is what has happened to a call, oldest first.
type timeline struct {
	Steps       []step
	Afterwards  []*activev1.AuditEntry // made since the call finished, as an erasure is
	Dropped     int                    // attempts that the ticket no longer keeps
	MoreEntries bool
}

// A step is an audit entry, or else an attempt placed on the stretch of time that the timeline covers.
type step struct {
	Entry *activev1.AuditEntry

	*activev1.Attempt
	Took        time.Duration
	Left, Width float64 // percent
	ShowStack   bool
}

func (s step) time() time.Time { return cmp.Or(s.Entry.GetTime(), s.GetStartTime()).AsTime() }

func timelineOf(ticket *activev1.Ticket, trail *activev1.ListAuditEntriesResponse, now time.Time) timeline {
	t := timeline{Dropped: int(ticket.GetAttemptCount()) - len(ticket.GetAttempts()), MoreEntries: trail.GetNextPageToken() != ""}
	for _, entry := range slices.Backward(trail.GetEntries()) {
		if finish := ticket.GetFinishTime(); finish != nil && entry.GetTime().AsTime().After(finish.AsTime()) {
			t.Afterwards = append(t.Afterwards, entry)
		} else {
			t.Steps = append(t.Steps, step{Entry: entry})
		}
	}
	// The entries are put first and the sort is stable, because a retry can share its time with the attempt that it starts.
	t.Steps = append(t.Steps, attemptSteps(ticket, now)...)
	slices.SortStableFunc(t.Steps, func(a, b step) int { return a.time().Compare(b.time()) })
	return t
}

// attemptSteps lays the attempts out from the start of the first to the end of the
// call, and unfolds the latest stack.
func attemptSteps(ticket *activev1.Ticket, now time.Time) []step {
	orNow := func(t *timestamppb.Timestamp) time.Time {
		if t == nil {
			return now
		}
		return t.AsTime()
	}
	attempts := ticket.GetAttempts()
	if len(attempts) == 0 {
		return nil
	}
	origin := attempts[0].GetStartTime().AsTime()
	whole := orNow(ticket.GetFinishTime()).Sub(origin)

	const thinnest = 1.0 // so that an attempt of milliseconds shows beside a pause of minutes
	steps := make([]step, len(attempts))
	var latestStack *step
	for i, attempt := range attempts {
		start := attempt.GetStartTime().AsTime()
		took := orNow(attempt.GetEndTime()).Sub(start)
		width := max(percent(took, whole), thinnest)
		steps[i] = step{Attempt: attempt, Took: took, Left: min(percent(start.Sub(origin), whole), 100-width), Width: width}
		if attempt.GetStack() != "" {
			latestStack = &steps[i]
		}
	}
	if latestStack != nil {
		latestStack.ShowStack = true
	}
	return steps
}
