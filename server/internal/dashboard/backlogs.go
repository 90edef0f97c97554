package dashboard

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/orderd/orderd/active"
)

// Counting the waiting orders by account reads every one of them. So the pause after
// a count is a multiple of the time that it took, and is far longer if nobody looks.
const (
	watchedPause   = 20
	unwatchedPause = 1000
	countTimeout   = 30 * time.Second
)

// backlogs keeps the latest count of the accounts with the most orders waiting.
type backlogs struct {
	latest atomic.Pointer[backlogCount]
	wanted chan struct{} // It holds a signal if a page has shown the latest count.
}

type backlogCount struct {
	accounts []active.Backlog
	at       time.Time
}

// read never waits for the store. It returns the count that there is, and asks for a newer one.
func (b *backlogs) read() backlogCount {
	select {
	case b.wanted <- struct{}{}:
	default:
	}
	if count := b.latest.Load(); count != nil {
		return *count
	}
	return backlogCount{}
}

// keepBacklogs makes one count after another until ctx ends.
func (d *Dashboard) keepBacklogs(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		d.countBacklogs(ctx)
		took := time.Since(began)
		select {
		case <-time.After(min(max(watchedPause*took, sampleEvery), time.Minute)):
		case <-ctx.Done():
		}
		select {
		case <-d.backlogs.wanted:
		case <-time.After(unwatchedPause * took):
		case <-ctx.Done():
		}
	}
}

// countBacklogs keeps the previous count if the store does not answer. The page says how old that is.
func (d *Dashboard) countBacklogs(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	if accounts, err := d.config.Backlogs(ctx, orderMethod, overviewRows); err == nil {
		d.backlogs.latest.Store(&backlogCount{accounts, time.Now()})
	}
}
