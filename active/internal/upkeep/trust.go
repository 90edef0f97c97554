package upkeep

import (
	"context"
	"log/slog"
	"sort"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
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

	started time.Time
	vouched call.Time // The VouchedTime when this process started.

	mu     sync.Mutex
	last   call.Time // What the store's clock said at the local time in read.
	read   time.Time
	jumped time.Time
}

// VouchedTime returns how far the feed shows that time has really come, or zero if it has no event.
// The events of the last ten minutes may be dated by a clock that had just jumped, so they count
// for no more than ten minutes past the event before them.
func VouchedTime(ctx context.Context, s store.Store) call.Time {
	latest, err := s.Publish(ctx) // If this fails, so does its job, which reports it.
	vouched, recent := latest.Time, s.Now().Add(-probation)
	sort.Search(int(latest.Number), func(i int) bool {
		var found []store.Entry
		if err == nil {
			found, err = s.Entries(ctx, int64(i)+1, 1)
		}
		old := len(found) > 0 && found[0].Time < recent
		if old && found[0].Time != 0 { // The search visits the newest of the old entries last.
			vouched = min(latest.Time, found[0].Time.Add(probation))
		}
		return !old
	})
	return vouched
}

// NewTrustedClock takes the store's clock, and its VouchedTime.
func NewTrustedClock(now func() call.Time, vouched call.Time, log *slog.Logger) *TrustedClock {
	return &TrustedClock{now: now, log: log, started: time.Now(), vouched: vouched, last: now(), read: time.Now()}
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
	if running := time.Since(c.started); running < probation && c.vouched != 0 {
		now = min(now, c.vouched.Add(running+jumpSlack))
	}
	return now, c.jumped.IsZero() || time.Since(c.jumped) >= probation
}
