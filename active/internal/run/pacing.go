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

func (a *Attempt) paced() pace.Attempt {
	return pace.Attempt{Seq: a.Call.Seq, Group: a.Call.Group, Retry: a.retry, FailedBefore: a.Call.Spent > 1}
}

// pace tells the method's pacer how an attempt went, and logs the start of pacing.
func (a *Attempt) pace(end call.End) {
	m, outcome := a.method, pace.Failed
	switch {
	case !m.Pace:
		return
	case end.Next == call.Succeeded || end.Next == call.Rejected || end.Next == call.Awaiting:
		outcome = pace.Answered
	case a.why == telemetry.Throttled:
		outcome = pace.Throttled
	case a.why == "":
		return // This process has stopped it.
	}
	m.pacer.End(a.paced(), outcome, time.Now())
	if outcome != pace.Answered && m.pacer.Slows(a.Call.Group, true, time.Now()) && !m.pacing.Swap(true) {
		a.runner.config.Logger.Warn("pacing starts: some calls are slowed down for their backend, and further failures are logged at debug level",
			"method", m.Name, "cause", string(a.why), "reason", end.Failure.GetMessage())
	}
}

// EndPacing ends the pauses of the calls that have waited out an outage, and logs the end of pacing.
func (r *Runner) EndPacing(ctx context.Context) error {
	for _, m := range r.methods {
		if m.pacing.Load() && !m.pacer.Recent(time.Second, time.Now()) && m.pacing.Swap(false) {
			r.config.Logger.Info("pacing ends", "method", m.Name)
		}
		if m.owesWake = m.pacer.Recovered() || m.owesWake; m.owesWake {
			if err := r.wake(ctx, m.Name); err != nil {
				return err
			}
			m.owesWake = false
		}
	}
	return nil
}

func (r *Runner) wake(ctx context.Context, method string) error {
	seqs, err := r.config.Store.Search(ctx, store.DueAfter{Method: method, Queued: math.MaxInt64, Retrying: r.config.Store.Now()})
	if err != nil {
		return err
	}
	return r.config.Inbox.EditEach(ctx, seqs, func(seq int64) *commit.Request { return commit.Edit(call.Name{Seq: seq}, call.Hasten) })
}
