package active

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/telemetry"
	"github.com/orderd/orderd/internal/fault"
)

// fullPause is how long a caller is asked to wait for room.
const fullPause = time.Second

// Submission is what became of one of the requests given to [Runtime.Submit].
type Submission struct {
	TicketID  string // It is set if the call is stored.
	Err       error  // Otherwise this is what the method's RPC would have returned.
	Cancelled bool   // The stored call is cancelled, and a repeat does not revive it.
}

// Submit accepts requests of an active method as its RPC would, in their order, and
// returns once they are durable. Each is stored or refused by itself, but once one
// has found the queue full, so do the later ones of its group.
func (r *Runtime) Submit(ctx context.Context, method string, requests []proto.Message) []Submission {
	submissions := make([]Submission, len(requests))
	var calls []*call.Call
	var places []int // Where in requests each of the calls came from.
	for i, request := range requests {
		p, err := r.proxyFor(method, request)
		var c *call.Call
		if err == nil {
			c, err = p.newCall(ctx, request)
		}
		if submissions[i].Err = r.statusOf(ctx, err); err == nil {
			calls, places = append(calls, c), append(places, i)
		}
	}
	for i, answer := range r.inbox.Submit(ctx, calls...) {
		stored, err := r.methods[method].judge(requests[places[i]], calls[i], answer)
		if err != nil {
			submissions[places[i]].Err = r.statusOf(ctx, err)
		} else {
			submissions[places[i]] = Submission{TicketID: stored.ID, Cancelled: stored.State == call.Cancelled}
		}
	}
	return submissions
}

// proxyFor returns a method's proxy, unless the servant has named the wrong method for a request.
func (r *Runtime) proxyFor(method string, request proto.Message) (*proxy, error) {
	p := r.methods[method]
	if p == nil || request == nil || request.ProtoReflect().Descriptor() != p.request.Descriptor() {
		return nil, fault.New(codes.Internal, "INTERNAL", "the message is no request of an active method %s", method)
	}
	return p, nil
}

// submit is Submit for one request.
func (p *proxy) submit(ctx context.Context, request proto.Message) (*call.Call, error) {
	c, err := p.newCall(ctx, request)
	if err != nil {
		return nil, err
	}
	return p.judge(request, c, p.runtime.inbox.Submit(ctx, c)[0])
}

// newCall checks a request, and returns the call that it makes.
func (p *proxy) newCall(ctx context.Context, request proto.Message) (*call.Call, error) {
	if err := p.validate(ctx, request); err != nil {
		return nil, err
	}
	c, err := p.callFor(request)
	if err != nil {
		return nil, err
	}
	c.Trace = telemetry.TraceOf(ctx)
	return c.Routed(p.runtime.runner.Routes()[p.name]), nil
}

func (p *proxy) validate(ctx context.Context, request proto.Message) (err error) {
	if validator, ok := p.servant.(Validator); ok {
		err = validator.Validate(ctx, p.name, request)
	}
	if status.Code(err) == codes.Unknown {
		return fault.New(codes.InvalidArgument, "INVALID_FIELD", "%v", err)
	}
	return err
}

// judge returns the stored call that answers a request, or why there is none. No
// error names the group, since refusals are logged and a group may be a person.
func (p *proxy) judge(request proto.Message, c *call.Call, answer plan.Answer) (*call.Call, error) {
	stored := answer.Call
	if errors.Is(answer.Err, plan.ErrQueueFull) {
		p.runtime.metrics.Refused(p.name)
	}
	switch full, isFull := errors.AsType[*plan.FullError](answer.Err); {
	case isFull && full.OfGroup:
		return nil, fault.Later(codes.ResourceExhausted, "QUEUE_FULL", fullPause,
			"the queue is full: this %s is at its limit of %d unfinished %ss", cmp.Or(p.option.GetGroup(), "group"), full.Limit, p.runtime.nounOf(p.name))
	case isFull:
		return nil, fault.Later(codes.ResourceExhausted, "QUEUE_FULL", fullPause,
			"the queue is full: it holds %d unfinished %ss", full.Limit, p.runtime.nounOf(p.name))
	case errors.Is(answer.Err, plan.ErrLineFull):
		return nil, fault.Later(codes.ResourceExhausted, "LINE_FULL", fullPause,
			"%s %q has %d unfinished tickets", p.keyIn(request).Name(), c.Key, plan.MaxLine)
	case answer.Err != nil:
		return nil, answer.Err
	case stored.Erased:
		return nil, p.runtime.erasedError(codes.AlreadyExists, stored)
	case answer.Changed || bytes.Equal(stored.Request, c.Request):
		return stored, nil
	}
	// Equal requests can be encoded differently.
	field := p.difference(p.withoutPriority(p.decode(stored.Request)), p.withoutPriority(request))
	if field == "" || (stored.Amendments > 0 && bytes.Equal(stored.FirstDigest, p.digest(request))) {
		return stored, nil
	}
	return nil, fault.New(codes.AlreadyExists, "CONFLICTING_CALL",
		"a different request with %s %q was already accepted: it differs in %s", p.keyIn(request).Name(), c.Key, field)
}
