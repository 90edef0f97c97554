package upkeep

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

const (
	// jumpSlack is the largest step ahead of the store's clock that is trusted at once.
	jumpSlack = time.Minute
	// probation is how long a clock that has jumped gets to be set right, before anything is destroyed by it.
	probation = 10 * time.Minute
)

// TrustedClock is the store's clock for the jobs that delete and erase. What they do cannot be
// undone, and a clock that is set years ahead by mistake would make everything look old.
type TrustedClock struct {
	StoreNow func() call.Time
	// LastEventBy returns the time of the latest event that is no later than a time, or zero.
	LastEventBy func(context.Context, call.Time) (call.Time, error)
	Logger      *slog.Logger

	mu              sync.Mutex
	started, jumped time.Time
	proven          call.Time // The latest event that was past its probation at the start.
	last            call.Time // What the store's clock said at the local time in read.
	read            time.Time
}

// Now returns the store's time, or zero if its clock has lately jumped ahead. A jump before this
// process started looks just like that time having passed without events, so at first such time does not count.
func (c *TrustedClock) Now(ctx context.Context) (_ call.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, read := c.StoreNow(), time.Now()
	if c.started.IsZero() {
		if c.proven, err = c.LastEventBy(ctx, now.Add(-probation)); err != nil {
			return 0, err
		}
		c.started = read
	} else if ahead := now.Sub(c.last) - read.Sub(c.read); ahead > jumpSlack {
		c.Logger.Warn("the store's clock has jumped ahead, so nothing is deleted or erased for a while", "by", ahead.Round(time.Second), "for", probation)
		c.jumped = read
	}
	c.last, c.read = now, read

	switch running := read.Sub(c.started); {
	case read.Sub(c.jumped) < probation:
		return 0, nil
	case running < probation && c.proven != 0:
		return min(now, c.proven.Add(probation+running)), nil
	default:
		return now, nil
	}
}
