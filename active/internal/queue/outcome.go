package queue

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pool"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

const lostMessage = "the server that ran the attempt died or lost its lease"

// Backoff is the pause before a retry. It doubles from Min, ±20%, and never passes Max.
type Backoff struct{ Min, Max time.Duration }

func (b Backoff) after(failures int32) time.Duration {
	return b.jittered(math.Ldexp(float64(b.Min), int(failures)-1), 0.8, 1.2)
}

// asked returns a pause that is no shorter than a handler has asked for, unless
// that passes Max. The jitter keeps calls that were turned away together from
// coming back together.
func (b Backoff) asked(pause time.Duration) time.Duration {
	return b.jittered(float64(pause), 1, 1.2)
}

// jittered takes a float because that saturates where a Duration would overflow.
func (b Backoff) jittered(pause, low, high float64) time.Duration {
	pause = min(pause, float64(b.Max), math.MaxInt64/2)
	return min(time.Duration(pause*(low+(high-low)*rand.Float64())), b.Max)
}

// judge turns the pool's report on an attempt into the End that is stored.
func (a *Attempt) judge(report pool.Report) (end call.End) {
	q, method := a.queue, a.queue.methods[a.Call.Method]
	switch report.Ending {
	case pool.Returned:
		return a.judgeReturn(report.Err)
	case pool.Evicted:
		return released()
	case pool.Panicked:
		// The panic's value is left out of the message. It is in the stack, which only admins see.
		end = q.failed(a.Call, activev1.Outcome_OUTCOME_PANICKED, codes.Internal, "the handler panicked")
	case pool.Stalled:
		end = q.failed(a.Call, activev1.Outcome_OUTCOME_STALLED, codes.DeadlineExceeded,
			fmt.Sprintf("no heartbeat for %v", method.HeartbeatTimeout))
	case pool.TimedOut:
		end = q.failed(a.Call, activev1.Outcome_OUTCOME_TIMED_OUT, codes.DeadlineExceeded,
			fmt.Sprintf("still running after %v", method.Timeout))
	}
	end.Stack = text.Clip(report.Stack, text.MaxStack)
	return end
}

func (a *Attempt) judgeReturn(err error) call.End {
	if err == nil {
		return call.End{Outcome: activev1.Outcome_OUTCOME_SUCCEEDED, Next: call.Succeeded, Result: a.result}
	}
	q, failure := a.queue, status.Convert(err)
	if errors.Is(err, ErrDeferred) {
		return call.End{Next: call.Awaiting, Pause: q.methods[a.Call.Method].Patience}
	}
	// The error of a handler that was asked to stop says nothing about the call.
	if cause := a.cause.Load(); cause != nil {
		switch {
		case errors.Is(*cause, errReleased):
			return released()
		case errors.Is(*cause, errCancelled):
			return call.End{Outcome: activev1.Outcome_OUTCOME_CANCELLED, Next: call.Cancelled}
		default:
			return q.failed(a.Call, activev1.Outcome_OUTCOME_LOST, codes.Unavailable, lostMessage)
		}
	}
	if fault.IsProcessFailure(err) && q.stopping.Load() {
		return released()
	}
	end := q.failed(a.Call, activev1.Outcome_OUTCOME_ERROR, failure.Code(), failure.Message())
	// A handler cannot shorten the backoff. A backend that always asks for a second
	// would otherwise use up a day's attempts in two minutes.
	if pause, asked := fault.Pause(err); asked {
		end.Asked = q.config.Backoff.asked(pause)
		end.Pause = max(end.Pause, end.Asked)
	}
	return end
}

// failed decides what follows a failed attempt.
func (q *Queue) failed(c *call.Call, outcome activev1.Outcome, code codes.Code, message string) call.End {
	end := call.End{Outcome: outcome, Failure: &activev1.Failure{Code: int32(code), Message: text.Clip(message, text.MaxNote)}}
	// If this build lacks the method, it leaves MaxAttempts to a build that has it.
	method, known := q.methods[c.Method]
	// A failure during pacing is not counted, unless the process died: the call may have caused that.
	end.Free = known && method.pacer.active() && outcome != activev1.Outcome_OUTCOME_LOST
	switch {
	case known && method.follows != "":
		end.Next, end.Pause = call.Retrying, q.config.Backoff.after(c.Spent) // A subscriber must miss no event.
	case !retryable(code):
		end.Next = call.Rejected
	case known && c.Spent >= method.MaxAttempts && !end.Free:
		end.Next = call.Exhausted
	default:
		end.Next, end.Pause = call.Retrying, q.config.Backoff.after(c.Spent)
	}
	return end
}

func released() call.End {
	return call.End{Outcome: activev1.Outcome_OUTCOME_RELEASED, Next: call.Queued, Free: true}
}

func retryable(code codes.Code) bool {
	switch code {
	case codes.Unknown, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted, codes.Internal, codes.Unavailable:
		return true
	default:
		return false
	}
}
