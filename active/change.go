package active

import (
	"context"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/gate"
	"github.com/orderd/orderd/internal/fault"
)

const (
	// maxChanging is as many changes as fill a commit. With fewer, slow commits would hold back
	// cancels and callbacks. With more, the results of attempts would wait behind them.
	maxChanging = 256
	// maxChangingLarge bounds the memory of erasures, and of changes to calls of over smallCall
	// bytes. A short request can name a large call, which is then held until its commit.
	maxChangingLarge = 32
	smallCall        = 4 << 10
)

// through makes a change once the gate has room for it.
func through(ctx context.Context, g gate.Gate, change func() (*call.Call, error)) (c *call.Call, err error) {
	err = g.Pass(ctx, func() (err error) {
		c, err = change()
		return err
	})
	return c, err
}

// change reads a call and applies a transition to it. The action may be nil, for a
// change that is not audited.
func (r *Runtime) change(ctx context.Context, read func() (*call.Call, error), action *call.Action, transition call.Transition) (*call.Call, error) {
	return through(ctx, r.changing, func() (*call.Call, error) {
		c, err := read()
		if err != nil {
			return nil, err
		}
		if c.Size() <= smallCall {
			return r.queue.Edit(ctx, c, transition, action)
		}
		// The change keeps its place while it waits. Otherwise a crowd would read all its large calls in one burst.
		return through(ctx, r.changingLarge, func() (*call.Call, error) {
			c, err := read() // The call is read again so that it is not held while it waits.
			if err != nil {
				return nil, err
			}
			return r.queue.Edit(ctx, c, transition, action)
		})
	})
}

// changeByKey is change for the call of a once method.
func (r *Runtime) changeByKey(ctx context.Context, method, key string, action *call.Action, transition call.Transition) (*call.Call, error) {
	return r.change(ctx, func() (*call.Call, error) { return r.findFirst(ctx, method, key) }, action, transition)
}

func (r *Runtime) findFirst(ctx context.Context, method, key string) (*call.Call, error) {
	if err := checkName("key", key); err != nil {
		return nil, err
	}
	return r.queue.FindFirst(ctx, method, key)
}

// changeOnce is changeByKey as a servant sees it.
func (r *Runtime) changeOnce(ctx context.Context, method, key string, action *call.Action, transition call.Transition) (Call, error) {
	c, err := r.changeByKey(ctx, method, key, action, transition)
	return r.reply(ctx, c, err)
}

// checkAmendments refuses a change that was meant for an earlier request of the call.
func checkAmendments(c *call.Call, expected *int32) error {
	if expected != nil && *expected != c.Amendments {
		return fault.New(codes.FailedPrecondition, "AMENDED", "the call's count of amendments is %d, not %d", c.Amendments, *expected)
	}
	return nil
}
