package active

import (
	"context"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
)

// reading gathers what a scrape of the metrics shows of each part.
func (r *Runtime) reading() telemetry.Reading {
	reading := telemetry.Reading{
		Pool: r.pool.Status(), StoreUp: r.committer.Outage() == nil, LeaseHeld: r.runner.LeaseError() == nil,
		Paced: r.runner.Methods(), Failing: r.jobs.Failing(), Oldest: map[string]time.Duration{},
	}
	ctx, cancel := context.WithTimeout(store.WithClass(context.Background(), store.Urgent), store.Timeout/2)
	defer cancel()
	stats, err := r.store.Stats(ctx)
	if err != nil {
		return reading
	}
	reading.Paused, reading.Tally = stats.Paused, stats.Tally
	for method := range reading.Paced {
		reading.Tally.Add(method, call.Queued, 0)
	}
	for method, starts := range stats.Oldest {
		for _, since := range starts {
			reading.Oldest[method] = max(reading.Oldest[method], r.clock.Age(since))
		}
	}
	return reading
}
