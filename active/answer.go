package active

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/telemetry"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/text"
)

// Answer settles a call from outside its handler.
type Answer struct {
	// Rejection, if not nil, fails the call for good, with that error's code and message.
	Rejection error
	// Result is otherwise the call's result, as with [SetResult]. It may be nil.
	Result proto.Message
	// WorkID is that of the work that is answered; see [Attempt]. Without it, a rejection
	// that equals one from before the call was reopened is taken for a repeat, and refused.
	// A call with several steps, or with one that can be undone, requires it.
	WorkID string
	// Amendments is the count of them in the request that is answered. If it is nil, it
	// stands for the count when the work was first sent.
	Amendments *int32
	// Summary is what the audit trail says of an answer that comes after a cancel.
	Summary string
}

// Complete gives the answer to a once method's call, as a rule after its handler
// has returned [ErrDeferred]. The answer is to the call and not to an attempt, so
// it counts at any time after the first has started, even once the attempts have
// run out. A handler that is running is stopped.
//
// The first answer wins. An equal one changes nothing, and any other fails with
// FAILED_PRECONDITION, as does one to other work, to a request that has
// been replaced, or to a call that was cancelled.
//
// With steps, the answer is to the step or the undoing that its work id names.
func (r *Runtime) Complete(ctx context.Context, method, key string, answer Answer) (Call, error) {
	end, err := r.endOf(method, answer)
	if err != nil {
		return Call{}, err
	}
	name, work := call.Name{Method: method, Key: key}, call.Work{ID: answer.WorkID, Identity: r.identity()}
	given := call.Answer{End: end, Work: work, Amendments: answer.Amendments, Retries: r.config.retries()}
	action, late := actionOf(ctx, ""), actionOf(ctx, strings.TrimSuffix("answered after the cancel: "+answer.Summary, ": "))
	var tooLate bool // It is read only once the commit has answered, and so has returned a call.
	c, err := r.changeWork(ctx, name, work, func(c *call.Call, now call.Time) (*call.Call, error) {
		next, err := given.Apply(c, now)
		if errors.Is(err, call.ErrWorkUnnamed) { // It may be a repeat, so it raises no alarm.
			return nil, err
		}
		if action.Note, tooLate = end.Failure.GetMessage(), given.TooLate(c, next); tooLate {
			action.Note = late.Note
		}
		return next, err
	}, action, len(end.Result.GetValue()))
	if c != nil && tooLate {
		// The work may have been done although its call was cancelled, so this must leave a trace.
		r.metrics.AnsweredLate(c.Method)
		telemetry.Logger(r.config.Logger, c, telemetry.CallerSpan(c)).
			Error("an answer came for a call that was cancelled, so its work may have been done", "succeeded", end.Next == call.Succeeded)
		if err != nil {
			_, unkept := r.changeWork(ctx, c.Name(), work, call.LateAnswer{Answer: given, Summary: late.Note}.Apply, late, len(late.Note))
			err = cmp.Or(unkept, err)
		}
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

// Pulse is a heartbeat from outside a handler.
type Pulse struct {
	// WorkID, unless it is empty, must be the call's; see [Attempt].
	WorkID string
	// Attempt, unless it is zero, must be the number of the attempt in progress.
	Attempt int32
	// Note, unless it is empty, becomes the ticket's progress.
	Note string
}

// Beat is [Heartbeat] from outside the handler, for a once method's call that is
// running, was fetched, or whose answer was deferred. Any other gets FAILED_PRECONDITION,
// and so does fetched work that has been cancelled.
func (r *Runtime) Beat(ctx context.Context, method, key string, pulse Pulse) (Call, error) {
	beat := call.Heartbeat{Work: call.Work{ID: pulse.WorkID, Identity: r.identity(), Attempt: pulse.Attempt}, Note: text.Clip(pulse.Note, text.MaxNote)}
	c, err := r.changeWork(ctx, call.Name{Method: method, Key: key}, beat.Work, beat.Apply, nil, len(beat.Note))
	return r.reply(ctx, c, err)
}
