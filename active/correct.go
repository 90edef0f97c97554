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

// Cancellation says how to cancel a call.
type Cancellation struct {
	// Force also cancels a call that may have had an effect, unless it has succeeded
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
	c, err := r.change(ctx, call.Name{Method: method, Key: key}, call.Cancel{Force: how.Force, Reason: reason}.Apply, actionOf(ctx, reason), len(reason))
	return r.reply(ctx, c, err)
}

// Amendment replaces the request of a call.
type Amendment struct {
	// Request is the whole new request. Its key names the call, and its group must stay.
	Request proto.Message
	// Force also amends a call that may have had an effect, unless it is running or has succeeded.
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
	amend := func(c *call.Call, now call.Time) (*call.Call, error) {
		current := p.decode(c.Request)
		switch {
		case c.Erased: // Its request and its group are no longer those that it had.
		case p.difference(current, request) == "":
			return c, nil
		case c.Group != wanted.Group:
			return nil, fault.Field(string(p.group.Name()), "cannot be amended")
		}
		to := *wanted
		to.Request, _ = proto.Marshal(p.withKeyOf(current, request)) // Each part has been encoded before.
		return call.Amend{To: &to, Digest: p.digest(current), Force: amendment.Force, Amendments: amendment.Amendments}.Apply(c, now)
	}
	c, err := r.change(ctx, call.Name{Method: method, Key: wanted.Key}, amend, actionOf(ctx, amendment.Reason), len(wanted.Request))
	return r.reply(ctx, c, err)
}
