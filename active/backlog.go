package active

import (
	"context"

	"github.com/orderd/orderd/active/internal/store"
)

// Backlog counts the calls of one group that are due and have not started.
type Backlog struct {
	Group string
	Calls int64
}

// Backlogs returns the n groups of a method that have the most due calls, most first.
// It reads every due call, so keep its answer for a while.
func (r *Runtime) Backlogs(ctx context.Context, method string, n int) ([]Backlog, error) {
	stored, err := r.store.Backlogs(store.WithClass(ctx, store.Listing), method, max(n, 0))
	if err != nil {
		return nil, r.rpcError(ctx, err)
	}
	backlogs := make([]Backlog, len(stored))
	for i, backlog := range stored {
		backlogs[i] = Backlog(backlog)
	}
	return backlogs, nil
}
