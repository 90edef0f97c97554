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
	return pace.Attempt{Seq: a.Call.Seq, Group: a.Call.Group, Retry: a.retry, FailedBefore: a.Call.Spent > 1, Started: a.started, Took: time.Since(a.started)}
}

// hold counts an attempt that takes a worker, or with n = -1, one that gives it back.
func (a *Attempt) hold(n int) {
	b := a.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inFlight.Add(a.Call.Group, a.retry, n); n > 0 && b.Pace {
		b.pacer.Start(a.paced())
	}
}

// pace notes how an attempt went at its backend, and logs the start of pacing.
func (a *Attempt) pace(outcome pace.Outcome, reason string) {
	b := a.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	if outcome == pace.Answered {
		b.answered = time.Now()
	} else {
		b.errors++
	}
	if !b.Pace {
		return
	}
	b.pacer.End(a.paced(), outcome, b.inFlight)
	if outcome != pace.Answered && b.pacer.Slows(a.Call.Group, true, time.Now()) && !b.pacing.Swap(true) {
		a.runner.config.Logger.Warn("pacing starts: some calls are slowed down for their backend, and further failures are logged at debug level",
			"method", b.Method, "backend", b.Name, "cause", string(a.why), "reason", reason)
	}
}

// outcomeOf returns what a cause says about a backend.
func outcomeOf(cause telemetry.Cause) pace.Outcome {
	switch cause {
	case "", telemetry.Rejected:
		return pace.Answered
	case telemetry.Throttled:
		return pace.Throttled
	case telemetry.TimedOut:
		return pace.TimedOut
	default:
		return pace.Failed
	}
}

func (t *traffic) slows(group string, retry bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pacer.Slows(group, retry, time.Now())
}

func (t *traffic) down() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pacer.Down()
}

// EndPacing ends the pauses of the calls that have waited out an outage, and logs the end of pacing.
func (r *Runner) EndPacing(ctx context.Context) error {
	for _, b := range r.registry.Load().backends {
		b.mu.Lock()
		ends := b.pacing.Load() && !b.pacer.Recent(time.Second, time.Now())
		b.owesWake = b.pacer.Recovered() || b.owesWake
		b.mu.Unlock()
		if ends && b.pacing.Swap(false) {
			r.config.Logger.Info("pacing ends", "method", b.Method, "backend", b.Name)
		}
		if b.owesWake {
			retrying := store.DueAfter{At: b.Backend, Queued: math.MaxInt64, Retrying: r.config.Store.Now()}
			if err := r.editFound(ctx, retrying, call.Hasten); err != nil {
				return err
			}
			b.owesWake = false
		}
	}
	return nil
}

// editFound makes a transition of each call that a search finds.
func (r *Runner) editFound(ctx context.Context, search store.Search, transition call.Transition) error {
	seqs, err := r.config.Store.Search(ctx, search)
	if err != nil {
		return err
	}
	return r.config.Inbox.EditEach(ctx, seqs, func(seq int64) *commit.Request { return commit.Edit(call.Name{Seq: seq}, transition) })
}
