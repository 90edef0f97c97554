package call

import (
	"slices"

	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// AtWorkSince is when the call could first have begun its current step or undoing, as far as its history shows.
// The time that earlier steps took is no wait at this one.
func (c *Call) AtWorkSince() Time {
	since := c.WaitingSince()
	if c.State == Queued {
		since = max(since, c.Due) // It may have been reopened.
	}
	for _, attempt := range slices.Backward(c.History) {
		if !c.isCurrentWork(attempt) {
			return max(since, Time(attempt.GetEndTime().AsTime().UnixMicro()))
		}
	}
	return since
}

func (c *Call) isCurrentWork(attempt *activev1.Attempt) bool {
	return len(c.Steps) == 0 || attempt.GetStep() == c.Steps[c.Step].Name && attempt.GetUndo() == c.AtUndo()
}

// Failures returns the latest attempts at the call's current work that ended, as far back as they all failed, latest first.
func (c *Call) Failures() (failed []*activev1.Attempt) {
	for _, attempt := range slices.Backward(c.History) {
		switch outcome := attempt.GetOutcome(); {
		case outcome == activev1.Outcome_OUTCOME_UNSPECIFIED, outcome == activev1.Outcome_OUTCOME_RELEASED:
		case attempt.GetFailure() == nil || !c.isCurrentWork(attempt):
			return failed
		default:
			failed = append(failed, attempt)
		}
	}
	return failed
}

// CancelledByExpiry reports whether the call was cancelled because its time ran out, and not on request.
func (c *Call) CancelledByExpiry() bool {
	return c.State == Cancelled && codes.Code(c.Failure.GetCode()) == codes.DeadlineExceeded
}
