package call

import (
	"math"
	"time"

	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/text"
)

// Policy decides what follows a failed attempt.
type Policy struct {
	// The pause before a retry doubles from MinPause, ±20%, and never passes MaxPause.
	MinPause, MaxPause time.Duration
	// MaxAttempts is zero for no limit. An undoing never has one.
	MaxAttempts int32
	// NeverReject retries whatever the failure's code.
	NeverReject bool
}

// Failure is how an attempt has failed, and under what circumstances.
type Failure struct {
	Outcome activev1.Outcome
	Code    codes.Code
	Message string
	// Asked is the pause that the handler has asked for, if any.
	Asked time.Duration
	// BackendDown says that every call is failing, so this failure says nothing about its own call.
	BackendDown bool
	// Jitter is a random number from 0 to 1. It keeps calls that fail together from coming back together.
	Jitter float64
}

// After returns the end of a call's attempt that has failed.
func (p Policy) After(c *Call, f Failure) End {
	end := End{
		Outcome: f.Outcome, Failure: &activev1.Failure{Code: int32(f.Code), Message: text.Clip(f.Message, text.MaxNote)},
		// An attempt that died with its process always counts, since the call may have caused that.
		Free: f.BackendDown && f.Outcome != activev1.Outcome_OUTCOME_LOST,
	}
	switch {
	case !retryable(f.Code) && !p.NeverReject:
		// Only the call as it is stored knows whether a rejected undoing is retried, so that gets a pause in case.
		if end.Next = Rejected; c.AtUndo() {
			end.Pause = p.backoff(c, f.Jitter)
		}
	case p.MaxAttempts > 0 && c.Spent >= p.MaxAttempts && !end.Free && !c.AtUndo():
		end.Next = Exhausted
	default:
		// A handler can lengthen the pause but not shorten it. Otherwise a backend that
		// always asks for a second would use up a day's attempts in two minutes.
		end.Asked = p.scaled(float64(f.Asked), 1+0.2*f.Jitter)
		end.Next, end.Pause = Retrying, max(p.backoff(c, f.Jitter), end.Asked)
	}
	return end
}

func (p Policy) backoff(c *Call, jitter float64) time.Duration {
	return p.scaled(math.Ldexp(float64(p.MinPause), int(c.Spent)-1), 0.8+0.4*jitter)
}

// scaled takes a float because that saturates where a Duration would overflow.
func (p Policy) scaled(pause, factor float64) time.Duration {
	return min(time.Duration(min(pause, float64(p.MaxPause), math.MaxInt64/2)*factor), p.MaxPause)
}

func retryable(code codes.Code) bool {
	switch code {
	case codes.Unknown, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted, codes.Internal, codes.Unavailable:
		return true
	default:
		return false
	}
}

// Released is the end of an attempt that was stopped through no fault of its call.
func Released() End {
	return End{Outcome: activev1.Outcome_OUTCOME_RELEASED, Next: Queued, Free: true}
}

// Hasten is the transition that ends the pause of a retrying call, though not before the time that its handler asked for.
func Hasten(c *Call, now Time) (*Call, error) {
	if due := max(now, c.NotBefore); c.Resting(due) {
		return c.Retried(due), nil
	}
	return c, nil
}
