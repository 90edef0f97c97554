package active

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

var errForce = fault.New(codes.PermissionDenied, "ADMIN_ONLY", "only an admin can use force")

func alreadyStarted(verb string, override fault.Override) error {
	return fault.Unless(codes.FailedPrecondition, "ALREADY_STARTED", override, "too late to %s: an attempt has started, and may have had its effect", verb)
}

// Cancellation says how to cancel a call.
type Cancellation struct {
	// Force also cancels a call that an attempt has touched, unless it has succeeded
	// or was rejected. A running handler is asked to stop, and may still succeed.
	Force bool
	// Reason, if not empty, becomes the message of the ticket's failure.
	Reason string
}

// Cancel cancels the call of a once method, or fails with FAILED_PRECONDITION.
func (r *Runtime) Cancel(ctx context.Context, method, key string, how Cancellation) (Call, error) {
	if how.Force && restricted(ctx) {
		return Call{}, errForce
	}
	reason := text.Clip(how.Reason, text.MaxNote)
	return r.changeOnce(ctx, method, key, actionOf(ctx, reason), func(c *call.Call, now call.Time) (*call.Call, error) {
		switch settled := c.State == call.Succeeded || c.State == call.Rejected; {
		case settled && how.Force:
			return nil, alreadyAnswered(c)
		case settled:
			return nil, alreadyStarted("cancel", "")
		case c.Attempts > 0 && !how.Force:
			return nil, alreadyStarted("cancel", fault.Force)
		default:
			return c.Cancelled(reason, now), nil
		}
	})
}

// Withdraw is Cancel without force: it cancels a call that no attempt has touched.
func (r *Runtime) Withdraw(ctx context.Context, method, key string) (Call, error) {
	return r.Cancel(ctx, method, key, Cancellation{})
}

// Amendment replaces the request of a call.
type Amendment struct {
	// Request is the whole new request. Its key names the call, and its group must stay.
	Request proto.Message
	// Force also amends a call that an attempt has touched, unless it is running or has succeeded.
	Force bool
	// Amendments, if not nil, must be the call's count of them so far.
	Amendments *int32
	// Reason is for the audit trail.
	Reason string
}

// Amend replaces the request of a once method's call, or fails with
// FAILED_PRECONDITION. The ticket stays, and a finished call stays finished. A
// request that equals the current one changes nothing, and is never refused.
//
// Afterwards the method takes both the first request and the current one as repeats.
func (r *Runtime) Amend(ctx context.Context, method string, amendment Amendment) (Call, error) {
	request := amendment.Request
	p, err := r.proxyFor(method, request)
	if err != nil {
		return Call{}, err
	}
	if amendment.Force && restricted(ctx) {
		return Call{}, errForce
	}
	wanted, err := p.newCall(ctx, request)
	if err != nil {
		return Call{}, err
	}
	return r.changeOnce(ctx, method, wanted.Key, actionOf(ctx, amendment.Reason), func(c *call.Call, _ call.Time) (*call.Call, error) {
		current := p.decode(c.Request)
		switch {
		case c.Erased:
			return nil, r.erasedError(codes.FailedPrecondition, c)
		case p.difference(current, request) == "":
			return c, nil
		case c.Group != wanted.Group:
			return nil, fault.Field(string(p.group.Name()), "cannot be amended")
		case c.State == call.Succeeded:
			return nil, alreadyAnswered(c)
		case c.State.InAttempt():
			return nil, fault.New(codes.FailedPrecondition, "ALREADY_STARTED", "too late to amend: an attempt is in progress")
		case c.Attempts > 0 && !amendment.Force:
			return nil, alreadyStarted("amend", fault.Force)
		}
		if err := checkAmendments(c, amendment.Amendments); err != nil {
			return nil, err
		}
		next := *wanted
		next.Request, _ = proto.Marshal(p.withKeyOf(current, request)) // Each part has been encoded before.
		return c.Amended(&next, p.digest(current)), nil
	})
}
