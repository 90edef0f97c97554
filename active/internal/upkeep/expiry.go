package upkeep

import (
	"context"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/erase"
	"github.com/orderd/orderd/active/internal/store"
)

// Sweeper deletes the calls, events and audit entries that are past their retention.
type Sweeper struct {
	Store                store.Store
	Clock                *TrustedClock
	Calls, Events, Audit time.Duration
	// Relayed is as in [Retention]. An event stays until then, however old it is.
	Relayed func(context.Context) (call.Time, error)
}

// Job sweeps once a second.
func (s *Sweeper) Job() Job { return Job{Name: "sweep", Pass: s.sweep, Interval: time.Second} }

func (s *Sweeper) sweep(ctx context.Context) (more bool, _ error) {
	const limit = 500 // It keeps each delete short, since commits wait for it on SQLite.
	now, err := s.Clock.Now(ctx)
	if err != nil {
		return false, err
	}
	relayed, err := s.Relayed(ctx)
	if err != nil {
		return false, err
	}
	return s.Store.Sweep(ctx, store.Cutoffs{Calls: now.Add(-s.Calls), Events: min(now.Add(-s.Events), relayed), Audit: now.Add(-s.Audit)}, limit)
}

// Retention erases the calls of a once method some time after they have finished. It waits
// for the subscribers to deliver a call's events, since they need what the call says.
type Retention struct {
	Method string
	After  time.Duration
	Action call.Action

	Store  store.Store
	Eraser *erase.Eraser
	Clock  *TrustedClock
	// Relayed returns a time such that every earlier event has its subscribers' calls.
	Relayed func(context.Context) (call.Time, error)
	// Arrivals counts the callers that have submitted calls to this process.
	Arrivals func() int64

	arrivals int64 // As of the last pass.
	// pending is what a pass has failed to erase. Those calls may be erased
	// already, and so not be found again, while the calls related to them are not.
	pending []int64
}

// Job erases at full speed in a store that is idle.
func (r *Retention) Job() Job {
	return Job{Name: "erase", Pass: r.erase, Interval: time.Second, Share: r.share}
}

func (r *Retention) erase(ctx context.Context) (more bool, _ error) {
	const limit = 128 // It keeps each commit short, since other calls share it.
	now, err := r.Clock.Now(ctx)
	if err != nil {
		return false, err
	}
	relayed, err := r.Relayed(ctx)
	if err != nil {
		return false, err
	}
	before := min(now.Add(-r.After), relayed)
	if len(r.pending) == 0 {
		if r.pending, err = r.Store.Search(ctx, store.Erasable{Method: r.Method, Before: before, Limit: limit}); err != nil {
			return false, err
		}
	}
	ripe := func(c *call.Call) bool {
		return c.Erased || (c.State.Final() && c.State != call.Exhausted && c.Finished < before)
	}
	if err := r.Eraser.EraseRipe(ctx, r.pending, r.Action, ripe); err != nil {
		return false, err
	}
	more, r.pending = len(r.pending) == limit, nil
	return more, nil
}

// share lets erasure run for at most a tenth of the time, over all replicas, while new calls
// arrive. A replica cannot see whether others get any, so it takes for granted that they do.
func (r *Retention) share(ctx context.Context) int {
	replicas, before := 1, r.arrivals
	if shared, ok := r.Store.(store.Shared); ok {
		replicas, _ = shared.Owners(ctx) // The next pass reports an outage.
	}
	if r.arrivals = r.Arrivals(); replicas <= 1 && r.arrivals == before {
		return 1
	}
	return 10 * max(replicas, 1)
}
