package active

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

var errForce = fault.New(codes.PermissionDenied, "ADMIN_ONLY", "only support or an admin can use force")

// Cancellation says how to cancel a call.
type Cancellation struct {
	// Force also cancels a call that may have had an effect, unless it has succeeded
	// or was rejected. A running handler is asked to stop, and may still succeed.
	Force bool
	// Reason, if not empty, becomes the message of the ticket's failure.
	Reason string
}

// Cancel cancels the call of a once method, or fails with FAILED_PRECONDITION. A call with
// steps needs no force while all that it was sent can be undone. Its running attempt is left to
// end, and it is cancelled only once its steps are undone, last first.
func (r *Runtime) Cancel(ctx context.Context, method, key string, how Cancellation) (Call, error) {
	if how.Force && !mayForce(ctx) {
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
	// Merge, if not nil, makes the new request from the stored one, which is nil if it cannot be
	// decoded. It also returns what takes the place of Reason. Request then only names the call, and
	// no [Validator] is asked. Merge runs in the commit, so it must be quick and have no effects.
	Merge func(stored proto.Message) (merged proto.Message, reason string, _ error)
	// Force also amends a call that may have had an effect, unless it is running or has succeeded.
	Force bool
	// Amendments, if not nil, must be the call's count of them so far.
	Amendments *int32
	// Reason is for the audit trail.
	Reason string
	// Binding names the fields that not even Force changes while a step is started or done, and not undone.
	Binding []protoreflect.Name
}

// broken returns the first binding field in which two requests differ, or "". The stored one may be nil.
func (a Amendment) broken(stored, wanted proto.Message) string {
	for _, name := range a.Binding {
		field := wanted.ProtoReflect().Descriptor().Fields().ByName(name)
		if stored != nil && field != nil && !stored.ProtoReflect().Get(field).Equal(wanted.ProtoReflect().Get(field)) {
			return string(name)
		}
	}
	return ""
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
	if amendment.Force && !mayForce(ctx) {
		return Call{}, errForce
	}
	name, action := call.Name{Method: method}, actionOf(ctx, amendment.Reason)
	if amendment.Merge == nil {
		err = p.validate(ctx, request)
	}
	if err == nil {
		name.Key, err = nameIn(request, p.keyIn(request))
	}
	if err != nil {
		return Call{}, err
	}
	amend := func(c *call.Call, now call.Time) (_ *call.Call, err error) {
		if c.Erased {
			return nil, call.ErrErased
		}
		current, wanted := p.decode(c.Request), request
		rule := call.Amend{To: c, Force: amendment.Force, Amendments: amendment.Amendments}
		if amendment.Merge != nil {
			wanted, action.Note, err = amendment.Merge(current)
			action.Note = text.Clip(action.Note, text.MaxNote)
		}
		if status.Code(err) == codes.FailedPrecondition { // Its advice would be no use if the call cannot be amended at all.
			_, refusal := rule.Apply(c, now)
			err = cmp.Or(refusal, err)
		}
		if err != nil || p.difference(current, wanted) == "" {
			return c, err
		}
		if rule.To, err = p.callFor(p.withKeyOf(current, wanted)); err != nil {
			return nil, err
		}
		if rule.To.Group != c.Group {
			return nil, fault.Field(string(p.group.Name()), "cannot be amended")
		}
		rule.Digest, rule.Binding = p.digest(current), amendment.broken(current, wanted)
		return rule.Apply(c, now)
	}
	c, err := r.change(ctx, name, amend, action, proto.Size(request))
	return r.reply(ctx, c, err)
}
