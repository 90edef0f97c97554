// Package gate bounds how many requests of one kind use the store at once.
package gate

import (
	"context"
	"errors"
	"time"
)

// Patience is how long a request waits for its turn. While the store hangs, each
// request ahead takes seconds to fail, so a crowd would wait for minutes. A caller
// is better off with an error, since another replica may be able to serve it.
const Patience = 5 * time.Second

// ErrCrowded says that a request did not get its turn.
var ErrCrowded = errors.New("too many requests are waiting for the store")

// A Gate holds a token for each request that is under way. Its capacity is the bound.
type Gate chan struct{}

// Pass waits for room, and keeps it while it calls do. Any timeout for the work itself
// should begin inside do. Otherwise, in a crowd, every request would get its turn
// with no time left, and none would be answered.
func (g Gate) Pass(ctx context.Context, do func() error) error {
	select {
	case g <- struct{}{}:
		defer func() { <-g }()
		return do()
	case <-time.After(Patience):
		return ErrCrowded
	case <-ctx.Done():
		return ctx.Err()
	}
}
