package active

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/upkeep"
	"github.com/orderd/orderd/active/internal/wake"
)

// runParts runs every goroutine of the runtime, and returns once ctx has ended and they have stopped.
func (r *Runtime) runParts(ctx context.Context) {
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { r.pool.Run(ctx) })
	parts.Go(func() { r.committer.Run(ctx) })
	jobs := slices.Concat(r.standardJobs(), r.addedJobs)
	if shared, ok := r.store.(store.Shared); ok {
		hinted := wake.NewSignal()
		parts.Go(func() { r.runner.KeepLease(ctx, shared, r.config.Lease) })
		parts.Go(func() {
			shared.Hints(ctx, func() {
				r.inbox.Poll()
				hinted.Raise()
			})
		})
		refresh := func(ctx context.Context) error { return r.watches.Refresh(ctx, shared) }
		jobs = append(jobs, upkeep.Job{
			Name: "watches", Pass: upkeep.Whole(refresh), Interval: wake.Tick, Wake: hinted.Raised, Share: upkeep.OneIn(5), DuringOutage: true,
		})
	}
	r.jobs.Run(ctx, jobs)
}

func (r *Runtime) standardJobs() []upkeep.Job {
	sweeper := upkeep.Sweeper{Store: r.store, Clock: r.trustedClock, Calls: r.config.Retention, Events: r.config.EventRetention, Audit: r.config.AuditRetention}
	sweeper.Relayed = r.feed.Relayed
	once := slices.DeleteFunc(slices.Collect(maps.Keys(r.methods)), func(name string) bool { return !r.methods[name].option.GetOnce() })
	return []upkeep.Job{
		r.alarms.Job(), r.clock.Job(), sweeper.Job(), r.surveyor.Job(once),
		// A long transaction on PostgreSQL makes each pass of the reconciler slow.
		{Name: "reconcile", Pass: upkeep.Whole(r.runner.Reconcile), Interval: wake.Tick, Share: upkeep.OneIn(5)},
		{Name: "progress", Pass: upkeep.Whole(r.runner.StoreProgress), Interval: wake.Tick},
		{Name: "pacing", Pass: upkeep.Whole(r.runner.EndPacing), Interval: wake.Tick},
		// The interval is for the calls that a replica with an older route has accepted.
		{Name: "reroute", Pass: upkeep.Whole(r.runner.Reroute), Interval: 30 * time.Second, Wake: r.rerouted.Raised},
		{Name: "settings", Pass: upkeep.Whole(r.settings.Refresh), Interval: wake.Tick},
		{Name: "publish", Pass: upkeep.Whole(r.feed.Publish), Interval: wake.Tick, Wake: r.unpublished.Raised, Gap: 100 * time.Millisecond, DuringOutage: true},
		{Name: "maintain", Pass: upkeep.Whole(r.store.Maintain), Interval: time.Second, DuringOutage: true},
	}
}

// observe tells each part that follows the commits of one that has ended.
func (r *Runtime) observe(result commit.Result) {
	defer r.runner.EndLook()
	planned := result.Plan
	if r.metrics.Committed(planned, result.Took); planned == nil {
		return
	}
	r.watches.Observe(planned)
	r.runner.Observe(result.Batch, planned)
	r.alarms.Observe(planned)
	r.clock.Observe(planned, result.Began)
	if len(planned.Events) > 0 {
		r.unpublished.Raise()
	}
}
