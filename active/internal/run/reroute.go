package run

import (
	"context"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// Reroute moves the calls that have had no attempt to the backend that their route now begins with.
// A claim would move them too, but none comes for a backend that is gone, paused or not fetching.
func (r *Runner) Reroute(ctx context.Context) error {
	stats, err := r.config.Store.Stats(ctx)
	if err != nil {
		return err
	}
	for method, route := range r.Routes() {
		first, possible := route.First(), false
		for at, counts := range stats.Tally {
			possible = possible || (at.Method == method && counts.Queued+counts.Scheduled > 0 && (at.Name != first.Backend || len(first.Groups) > 0))
		}
		if !possible {
			continue
		}
		// The planner applies the route to every call that it changes.
		if err := r.editFound(ctx, store.Misrouted{Method: method, First: first}, call.Refile); err != nil {
			return err
		}
	}
	return nil
}
