package active

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

// Answer settles a call from outside its handler.
type Answer struct {
	// Rejection, if not nil, fails the call for good, with that error's code and message.
	Rejection error
	// Result is otherwise the call's result, as with [SetResult]. It may be nil.
	Result proto.Message
	// Amendments, if not nil, must be the call's count of them: the answer is then
	// refused if it is to a request that has been replaced.
	Amendments *int32
}

var (
	errCancelled = fault.New(codes.FailedPrecondition, "CANCELLED", "the call was cancelled before this answer came")
	errUntouched = fault.New(codes.FailedPrecondition, "NOT_STARTED", "no attempt of the call has started, so there is nothing to answer")
)

func alreadyAnswered(c *call.Call) error {
	if c.State == call.Succeeded {
		return fault.New(codes.FailedPrecondition, "ALREADY_ANSWERED", "the call has succeeded already")
	}
	return fault.New(codes.FailedPrecondition, "ALREADY_ANSWERED", "the call was rejected already")
}

// Complete gives the answer to a once method's call, as a rule after its handler
// has returned [ErrDeferred]. The answer is to the call and not to an attempt, so
// it counts at any time after the first has started, even once the attempts have
// run out. A handler that is running is stopped.
//
// The first answer wins. An equal one changes nothing, and any other fails with
// FAILED_PRECONDITION, as does one to a call that was cancelled.
func (r *Runtime) Complete(ctx context.Context, method, key string, answer Answer) (Call, error) {
	end, err := r.endOf(method, answer)
	if err != nil {
		return Call{}, err
	}
	c, err := r.changeByKey(ctx, method, key, actionOf(ctx, end.Failure.GetMessage()), func(c *call.Call, now call.Time) (*call.Call, error) {
		switch amended := checkAmendments(c, answer.Amendments); {
		case c.Erased:
			return nil, r.erasedError(codes.FailedPrecondition, c)
		case c.State == call.Cancelled && end.Failure != nil && proto.Equal(c.Attempt(c.Attempts).GetFailure(), end.Failure):
			return c, nil // This rejection ended an attempt that had been asked to stop.
		case c.State == call.Cancelled:
			return nil, errCancelled
		case amended != nil:
			return nil, amended
		case c.Attempts == 0:
			return nil, errUntouched
		case c.State != call.Succeeded && c.State != call.Rejected:
			return c.Answered(end, now), nil
		case c.State == end.Next && proto.Equal(c.Result, end.Result) && c.Failure.GetMessage() == end.Failure.GetMessage():
			return c, nil
		default:
			return nil, alreadyAnswered(c)
		}
	})
	if c != nil && c.State == call.Cancelled && err != nil {
		r.queue.NoteLateAnswer(c, answer.Rejection == nil)
	}
	return r.reply(ctx, c, err)
}

func (r *Runtime) endOf(method string, answer Answer) (end call.End, err error) {
	if answer.Rejection != nil {
		rejection := status.Convert(answer.Rejection)
		failure := &activev1.Failure{Code: int32(rejection.Code()), Message: text.Clip(rejection.Message(), text.MaxNote)}
		return call.End{Outcome: activev1.Outcome_OUTCOME_ERROR, Next: call.Rejected, Failure: failure}, nil
	}
	end = call.End{Outcome: activev1.Outcome_OUTCOME_SUCCEEDED, Next: call.Succeeded}
	if p := r.methods[method]; p != nil && answer.Result != nil {
		end.Result, err = p.pack(answer.Result)
	}
	return end, err
}

// Beat is [Heartbeat] from outside the handler, for a once method's call that is
// running or whose answer was deferred. Any other gets FAILED_PRECONDITION.
func (r *Runtime) Beat(ctx context.Context, method, key, note string) (Call, error) {
	note = text.Clip(note, text.MaxNote)
	return r.changeOnce(ctx, method, key, nil, func(c *call.Call, now call.Time) (*call.Call, error) {
		if !c.State.InAttempt() {
			return nil, fault.New(codes.FailedPrecondition, "NOT_RUNNING", "no attempt of the call is in progress")
		}
		return c.HeardFrom(note, now), nil
	})
}
