package run

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/pace"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

// causeOf returns "" for an attempt that succeeded, or that this process stopped.
func causeOf(err error, end call.End) telemetry.Cause {
	switch end.Outcome {
	case activev1.Outcome_OUTCOME_STALLED, activev1.Outcome_OUTCOME_TIMED_OUT:
		return telemetry.TimedOut
	case activev1.Outcome_OUTCOME_ERROR, activev1.Outcome_OUTCOME_PANICKED:
	default:
		return ""
	}
	switch reason := fault.ReasonOf(err); {
	case end.Next == call.Rejected:
		return telemetry.Rejected
	case reason == fault.Throttled || codes.Code(end.Failure.GetCode()) == codes.ResourceExhausted:
		return telemetry.Throttled
	case reason == fault.Unreachable || reason == fault.Unsent:
		return telemetry.Unreachable
	default:
		return telemetry.OtherError
	}
}

// pace tells the method's pacer how an attempt went.
func (a *Attempt) pace(end call.End) {
	switch m, try := a.method, (pace.Try{Seq: a.Call.Seq, Group: a.Call.Group, First: a.Call.Attempts == 1}); {
	case !m.Pace:
	case end.Next == call.Rejected || end.Next == call.Succeeded || end.Next == call.Awaiting:
		m.pacer.Succeed(try, time.Now())
	case a.why != "" && m.pacer.Fail(try, a.why == telemetry.Throttled, time.Now()):
		a.runner.config.Logger.Warn("pacing starts: so many calls fail that the rest are slowed down, and further failures are logged at debug level",
			"method", m.Name, "cause", string(a.why), "reason", end.Failure.GetMessage())
	}
}

// paced reports whether this process slows a method down.
func (r *Runner) paced(method string) bool {
	m := r.methods[method]
	return m != nil && m.pacer.Active()
}

// EndPacing lets the methods whose backends have recovered run at full speed.
func (r *Runner) EndPacing(ctx context.Context) error {
	for _, m := range r.methods {
		if lasted, ended := m.pacer.End(time.Now()); ended {
			r.config.Logger.Info("pacing ends: calls succeed again", "method", m.Name, "after", lasted.Round(time.Second))
			r.config.Inbox.Poll()
			m.owesWake = true
		}
		if m.owesWake {
			if err := r.wake(ctx, m.Name); err != nil {
				return err
			}
			m.owesWake = false
		}
	}
	return nil
}

// wake makes a method's retrying calls due now, after pacing has ended. A call whose
// handler asked for a pause still waits for that pause to end.
func (r *Runner) wake(ctx context.Context, method string) error {
	seqs, err := r.config.Store.Search(ctx, store.DueAfter{Method: method, Queued: math.MaxInt64, Retrying: r.config.Store.Now()})
	if err != nil {
		return err
	}
	return r.config.Inbox.EditEach(ctx, seqs, func(seq int64) *commit.Request {
		return commit.Edit(call.Name{Seq: seq}, func(c *call.Call, now call.Time) (*call.Call, error) {
			if due := max(now, c.NotBefore); c.Resting(due) {
				return c.Retried(due), nil
			}
			return c, nil
		})
	})
}
