package active

import (
	"context"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

// State is where a call stands. Unlike a ticket's, it tells two ways to fail apart.
type State int

// The states of a call. The last four are final.
const (
	Queued    = State(store.Queued)
	Running   = State(store.Running)
	Retrying  = State(store.Retrying)
	Succeeded = State(store.Succeeded)
	Rejected  = State(store.Rejected)  // its handler failed it for good
	Exhausted = State(store.Exhausted) // its attempts ran out
	Cancelled = State(store.Cancelled)
)

// String returns the name of the state's constant.
func (s State) String() string {
	if s < Queued || s > Cancelled {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{"Queued", "Running", "Retrying", "Succeeded", "Rejected", "Exhausted", "Cancelled"}[s-Queued]
}

// Call is a stored call, as a servant reads it. The calls of a once method stay
// for ever, so they can be the servant's only record.
type Call struct {
	State  State
	Ticket *activev1.Ticket
	// Request is nil if this program cannot decode it.
	Request proto.Message
}

// Query selects calls. Fields that are set must all match.
type Query struct {
	Method string // the full gRPC name
	Group  string
	States []State
}

// Find returns the call of a once method with a key, or NOT_FOUND. Like those
// of List and Withdraw, its errors are fit to return from an RPC.
func (r *Runtime) Find(ctx context.Context, method, key string) (Call, error) {
	call, err := r.find(ctx, method, key)
	if err != nil {
		return Call{}, r.rpcError(ctx, err)
	}
	return r.callOf(ctx, call), nil
}

// List returns a page of calls, newest first, and the token of the next page if
// there is one.
func (r *Runtime) List(ctx context.Context, query Query, page Page) (calls []Call, next string, err error) {
	filter := store.Filter{Method: query.Method, Group: query.Group}
	for _, state := range query.States {
		filter.States = append(filter.States, store.State(state))
	}
	stored, next, err := r.list(ctx, filter, page)
	for _, call := range stored {
		calls = append(calls, r.callOf(ctx, call))
	}
	return calls, next, err
}

// Withdraw cancels the call of a once method, if no attempt has touched it.
// Otherwise it fails with FAILED_PRECONDITION.
func (r *Runtime) Withdraw(ctx context.Context, method, key string) (Call, error) {
	call, err := r.find(ctx, method, key)
	if err == nil {
		call, err = r.queue.Edit(ctx, call, func(call *store.Call, now store.Time) (*store.Call, error) {
			if call.Attempts > 0 {
				return nil, fault.New(codes.FailedPrecondition, "ALREADY_STARTED", "too late to cancel: an attempt has started, and may have had its effect")
			}
			return call.Cancelled(now), nil
		})
	}
	if err != nil {
		return Call{}, r.rpcError(ctx, err)
	}
	return r.callOf(ctx, call), nil
}

func (r *Runtime) find(ctx context.Context, method, key string) (*store.Call, error) {
	if err := checkName("key", key); err != nil {
		return nil, err
	}
	return r.store.Find(ctx, method, key)
}

func (r *Runtime) callOf(ctx context.Context, stored *store.Call) Call {
	call := Call{State: State(stored.State), Ticket: ticketOf(ctx, stored)}
	if m := r.methods[stored.Method]; m != nil {
		call.Request = m.decode(stored.Request)
	}
	return call
}
