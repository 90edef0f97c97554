package active

import (
	"context"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/internal/fault"
)

// maxChanging bounds the memory of changes. A short request can name a large
// call, which is then held from its read until its commit.
const maxChanging = 32

// change waits for its turn, reads a call and applies a transition to it.
func (r *Runtime) change(ctx context.Context, read func() (*call.Call, error), transition call.Transition) (*call.Call, error) {
	select {
	case r.changing <- struct{}{}:
		defer func() { <-r.changing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c, err := read()
	if err != nil {
		return nil, err
	}
	return r.queue.Edit(ctx, c, transition)
}

// changeByKey is change for the call of a once method.
func (r *Runtime) changeByKey(ctx context.Context, method, key string, transition call.Transition) (*call.Call, error) {
	if err := checkName("key", key); err != nil {
		return nil, err
	}
	return r.change(ctx, func() (*call.Call, error) { return r.queue.FindFirst(ctx, method, key) }, transition)
}

// changeOnce is changeByKey as a servant sees it.
func (r *Runtime) changeOnce(ctx context.Context, method, key string, transition call.Transition) (Call, error) {
	c, err := r.changeByKey(ctx, method, key, transition)
	if err != nil {
		return Call{}, r.rpcError(ctx, err)
	}
	return r.callOf(ctx, c), nil
}

// checkAmendments refuses a change that was meant for an earlier request of the call.
func checkAmendments(c *call.Call, expected *int32) error {
	if expected != nil && *expected != c.Amendments {
		return fault.New(codes.FailedPrecondition, "AMENDED", "the call's count of amendments is %d, not %d", c.Amendments, *expected)
	}
	return nil
}
