package run

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pool"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

var lost = call.Failure{Outcome: activev1.Outcome_OUTCOME_LOST, Code: codes.Unavailable, Message: "the server that ran the attempt died or lost its lease"}

func overdue(outcome activev1.Outcome, what string, limit fmt.Stringer) call.Failure {
	return call.Failure{Outcome: outcome, Code: codes.DeadlineExceeded, Message: fmt.Sprint(what, " ", limit)}
}

// judge turns the pool's report on an attempt into the End that is stored.
func (a *Attempt) judge(report pool.Report) call.End {
	var failure call.Failure
	switch report.Ending {
	case pool.Returned:
		end := a.judgeReturn(report.Err)
		end.Unsent = fault.ReasonOf(report.Err) == fault.Unsent
		return end
	case pool.Evicted:
		return call.Released()
	case pool.Panicked:
		// The panic's value is left out of the message. It is in the stack, which only admins see.
		failure = call.Failure{Outcome: activev1.Outcome_OUTCOME_PANICKED, Code: codes.Internal, Message: "the handler panicked"}
	case pool.Stalled:
		failure = overdue(activev1.Outcome_OUTCOME_STALLED, "no heartbeat for", a.backend.HeartbeatTimeout)
	case pool.TimedOut:
		failure = overdue(activev1.Outcome_OUTCOME_TIMED_OUT, "still running after", a.backend.Timeout)
	}
	end := a.runner.failed(a.Call, failure)
	end.Stack = text.Clip(report.Stack, text.MaxStack)
	return end
}

func (a *Attempt) judgeReturn(err error) call.End {
	// The error of a handler that was asked to stop says nothing about the call.
	switch cause := a.cause.Load(); {
	case err == nil:
		return call.End{Outcome: activev1.Outcome_OUTCOME_SUCCEEDED, Next: call.Succeeded, Result: a.result}
	case errors.Is(err, ErrDeferred):
		return call.End{Next: call.Awaiting, Pause: a.backend.CallbackTimeout}
	case cause != nil && errors.Is(*cause, errReleased):
		return call.Released()
	case cause != nil && errors.Is(*cause, errCancelled):
		return call.End{Outcome: activev1.Outcome_OUTCOME_CANCELLED, Next: call.Cancelled}
	case cause != nil:
		return a.runner.failed(a.Call, lost)
	case fault.IsProcessFailure(err) && a.runner.stopping.Load():
		return call.Released()
	}
	failure := status.Convert(err)
	asked, _ := fault.Pause(err)
	return a.runner.failed(a.Call, call.Failure{Outcome: activev1.Outcome_OUTCOME_ERROR, Code: failure.Code(), Message: failure.Message(), Asked: asked})
}

// failed applies the policy of a call's backend. If this process lacks that, it leaves MaxAttempts to one that has it.
func (r *Runner) failed(c *call.Call, failure call.Failure) call.End {
	policy := r.config.Retries
	if b := r.backend(c.At()); b != nil {
		policy.MaxAttempts, policy.NeverReject, failure.BackendDown = b.MaxAttempts, b.method.Subscriber, b.down()
	}
	failure.Jitter = rand.Float64()
	return policy.After(c, failure)
}
