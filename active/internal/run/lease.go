package run

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// LeaseError returns an error while the lease is lost.
func (r *Runner) LeaseError() error {
	if r.leaseLost.Load() {
		return errLeaseLost
	}
	return nil
}

// KeepLease renews the lease that covers all of this process's claims, until ctx ends.
//
// The database starts a term no earlier than this process asked for it, and other
// replicas take over only once the term has run out by the database's clock. This
// process counts the term from before it asked, and stops its handlers a fifth of a
// term early. So the clocks need not agree on the time; they only have to run at
// roughly the same speed. A process that was frozen stops its handlers late, but
// their results are then ignored.
func (r *Runner) KeepLease(ctx context.Context, shared store.Shared, term time.Duration) {
	renew := func(ctx context.Context, term, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return shared.Renew(ctx, r.claimant.Owner, term)
	}
	var failure atomic.Value // The text of the last renewal's error, for the log.
	fence := time.AfterFunc(term, func() {
		r.leaseLost.Store(true)
		r.config.Logger.Error("the lease is lost: running handlers are stopped, and none starts until it is renewed", "error", failure.Load())
		r.attempts.interrupt(errLeaseLost)
	})
	defer fence.Stop()
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		asked := time.Now()
		if err := renew(ctx, term, term*2/5); err != nil {
			failure.Store(err.Error())
			pause = term / 20
			continue
		}
		until := asked.Add(term * 4 / 5)
		failure.Store("no renewal was made in time")
		fence.Reset(time.Until(until))
		r.attempts.extendLease(until)
		if r.leaseLost.Swap(false) {
			r.config.Logger.Info("the lease is renewed")
		}
		r.config.Inbox.Poll()
		pause = term / 5
	}
	_ = renew(context.WithoutCancel(ctx), 0, grace) // If this fails, the lease runs out by itself.
}
