package upkeep

import (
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
	now func() call.Time
	log *slog.Logger

	started   time.Time
	lastWrite call.Time // The time of the latest event when this process started, or zero.

	mu     sync.Mutex
	last   call.Time // What the store's clock said at the local time in read.
	read   time.Time
	jumped time.Time
}

// NewTrustedClock takes the store's clock, and the time of its latest event.
func NewTrustedClock(now func() call.Time, lastWrite call.Time, log *slog.Logger) *TrustedClock {
	return &TrustedClock{now: now, log: log, started: time.Now(), lastWrite: lastWrite, last: now(), read: time.Now()}
}

// Now returns the store's time, unless its clock has lately jumped ahead. A jump while no server
// ran looks just like that time having passed, so at first such time does not count.
func (c *TrustedClock) Now() (now call.Time, trusted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now = c.now()
	if ahead := now.Sub(c.last) - time.Since(c.read); ahead > jumpSlack {
		c.log.Warn("the store's clock has jumped ahead, so nothing is deleted or erased for a while", "by", ahead.Round(time.Second), "for", probation)
		c.jumped = time.Now()
	}
	c.last, c.read = now, time.Now()
	if running := time.Since(c.started); running < probation && c.lastWrite != 0 {
		now = min(now, c.lastWrite.Add(running+jumpSlack))
	}
	return now, c.jumped.IsZero() || time.Since(c.jumped) >= probation
}
