package queue

import (
	"context"
	"sync/atomic"
	"time"
)

// keepLease renews the lease that covers all of this process's claims.
//
// The database starts a term no earlier than this process asked for it, and other
// replicas take over only once the term has run out by the database's clock. This
// process counts the term from before it asked, and stops its handlers a fifth of a
// term early. So the clocks need not agree on the time; they only have to run at
// roughly the same speed. A process that was frozen stops its handlers late, but
// their results are then ignored.
func (q *Queue) keepLease(ctx context.Context) {
	term := q.config.Lease
	var failure atomic.Value // The text of the last renewal's error, for the log.
	fence := time.AfterFunc(term, func() {
		q.leaseLost.Store(true)
		q.config.Logger.Error("the lease is lost: running handlers are stopped, and none starts until it is renewed", "error", failure.Load())
		q.attempts.interrupt(errLeaseLost)
	})
	defer fence.Stop()
	for pause := time.Duration(0); rest(ctx, pause); {
		asked := time.Now()
		if err := q.renew(ctx, term, term*2/5); err != nil {
			failure.Store(err.Error())
			pause = term / 20
			continue
		}
		until := asked.Add(term * 4 / 5)
		failure.Store("no renewal was made in time")
		fence.Reset(time.Until(until))
		q.attempts.extendLease(until)
		if q.leaseLost.Swap(false) {
			q.config.Logger.Info("the lease is renewed")
		}
		q.inbox.requestPoll()
		pause = term / 5
	}
	_ = q.renew(context.WithoutCancel(ctx), 0, grace) // If this fails, the lease runs out by itself.
}

func (q *Queue) renew(ctx context.Context, term, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return q.shared.Renew(ctx, q.claimant.Owner, term)
}
