package active

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// reading gathers what a scrape of the metrics shows of each part.
func (r *Runtime) reading() telemetry.Reading {
	reading := telemetry.Reading{
		Pool: r.pool.Status(), StoreUp: r.committer.Outage() == nil, LeaseHeld: r.runner.LeaseError() == nil,
		Failing: r.jobs.Failing(), Surveys: map[string]*activev1.Survey{},
	}
	for method := range r.runner.Routes() {
		if survey := r.surveyor.Latest(method); survey != nil {
			reading.Surveys[method] = survey
		}
	}
	ctx, cancel := context.WithTimeout(store.WithClass(context.Background(), store.Urgent), store.Timeout/2)
	defer cancel()
	stats, err := r.store.Stats(ctx)
	if err != nil {
		reading.Backends = r.backends(store.Stats{})
		return reading
	}
	reading.Backends, reading.Paused, reading.Oldest = r.backends(stats), stats.Paused, map[string]time.Duration{}
	for at, since := range stats.Oldest {
		reading.Oldest[at.Method] = max(reading.Oldest[at.Method], r.clock.Age(since))
	}
	return reading
}

// backends describes those that this process knows, and those that unfinished calls are at, in order.
func (r *Runtime) backends(stats store.Stats) (backends []telemetry.Backend) {
	described := r.runner.Backends()
	for at, counts := range stats.Tally {
		if b := described[at]; counts.Total() > 0 {
			b.Counts = counts
			described[at] = b
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(described), func(a, b call.Backend) int { return cmp.Compare(a.String(), b.String()) }) {
		b := described[at]
		if b.Backend = at; stats.Oldest[at] != 0 {
			b.Oldest = r.clock.Age(stats.Oldest[at])
		}
		backends = append(backends, b)
	}
	return backends
}
