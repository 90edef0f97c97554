package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/store"
)

// followReplicas notices what other processes commit. It looks as soon as the store
// hints at a change, and also on every tick, in case a hint is lost.
func (q *Queue) followReplicas(ctx context.Context) {
	hinted := make(signal, 1)
	var listener sync.WaitGroup
	defer listener.Wait()
	listener.Go(func() {
		q.shared.Hints(ctx, func() {
			q.inbox.requestPoll()
			hinted.raise()
		})
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-hinted:
		case <-time.After(tick):
		}
		began := time.Now()
		_ = q.refreshWatches(ctx) // The committer reports outages, and watches outlast them.
		// However many watches there are, refreshing them takes at most a fifth of the time.
		rest(ctx, min(4*time.Since(began), 4*tick))
	}
}

// refreshWatches reads again each watched call whose stored version differs from the one known here.
func (q *Queue) refreshWatches(ctx context.Context) error {
	known := q.watches.latest()
	if len(known) == 0 {
		return nil
	}
	stored, err := q.shared.Versions(ctx, slices.Collect(maps.Keys(known)))
	if err != nil {
		return err
	}
	var changed []int64
	for seq, c := range known {
		if version, exists := stored[seq]; !exists {
			q.watches.replace(c, nil)
		} else if version != (store.Version{Revision: c.Revision, State: c.State}) {
			changed = append(changed, seq)
		}
	}
	for calls, err := range q.getAll(ctx, changed) {
		if err != nil {
			return err
		}
		for _, c := range calls {
			q.watches.replace(known[c.Seq], c)
			q.watches.publish(c)
		}
	}
	return nil
}
