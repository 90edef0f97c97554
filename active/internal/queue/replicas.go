package queue

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// keepLease renews the lease that covers all of this process's claims.
//
// The database starts a term no earlier than it was asked to, and others take
// over only once it has run out by the database's clock. This process counts
// from before it asked, and stops its handlers a fifth of a term early. So no
// two clocks need agree on the time, only roughly on its pace. A process that
// was frozen stops them late, but its writes are fenced all the same.
func (q *Queue) keepLease(ctx context.Context) {
	term := q.config.Lease
	fence := time.AfterFunc(term, func() {
		q.config.Logger.Error("the lease could not be renewed; stopping the running handlers")
		q.attempts.interrupt(errLeaseLost)
	})
	defer fence.Stop()
	for pause := time.Duration(0); rest(ctx, pause); {
		asked := time.Now()
		if pause = term / 20; q.renew(ctx, term, term*2/5) == nil {
			until := asked.Add(term * 4 / 5)
			fence.Reset(time.Until(until))
			q.attempts.extendLease(until)
			q.inbox.requestPoll()
			pause = term / 5
		}
	}
	_ = q.renew(context.WithoutCancel(ctx), 0, grace) // otherwise it runs out by itself
}

func (q *Queue) renew(ctx context.Context, term, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return q.shared.Renew(ctx, q.claimant.Owner, term)
}

// followReplicas notices what other processes commit: soon on a hint, and at the
// next tick without one.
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
		_ = q.refreshWatches(ctx) // the loop reports outages, and watches outlast them
		// However many watches there are, they keep a connection a fifth busy at most.
		rest(ctx, min(4*time.Since(began), 4*tick))
	}
}

func (q *Queue) refreshWatches(ctx context.Context) error {
	known := q.watches.revisions()
	if len(known) == 0 {
		return nil
	}
	stored, err := q.shared.Revisions(ctx, slices.Collect(maps.Keys(known)))
	if err != nil {
		return err
	}
	var changed []int64
	for seq, revision := range known {
		if latest, exists := stored[seq]; !exists {
			q.watches.expire(seq)
		} else if latest > revision {
			changed = append(changed, seq)
		}
	}
	for seqs := range slices.Chunk(changed, maxBatch) {
		calls, err := q.store.GetAll(ctx, seqs)
		if err != nil {
			return err
		}
		for _, call := range calls {
			q.watches.publish(call)
		}
	}
	return nil
}
