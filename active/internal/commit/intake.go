package commit

import (
	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	// If two commits in a row can start briskStarts attempts, the handlers are quick and the store
	// is the bottleneck. One commit would not tell. The workers that it starts are still busy at
	// the next one, so they fall into two shifts, and either shift may be small.
	briskStarts = store.MaxCalls / 4
	// maxLag is how many commits get to clear a backlog. Behind a longer one the
	// arrivals will be queued in any case, and holding them back would only delay their callers.
	maxLag = 16
)

// intake keeps a flood of arrivals from making work for a store that is the bottleneck.
//
// An arrival that starts at once is written twice. One that is queued is written three
// times and read back, and the worker that then claims it is missing for the next arrival.
// So while workers come free briskly, a flood waits for them in the inbox, and not in
// the store. The zero intake lets a whole batch in.
type intake struct {
	flooded         bool // The last batch left work in the inbox.
	started, queued int  // By the last commit.
	lag             int  // The commits since an arrival last started at once.
}

// limit returns how many arrivals the next batch may take. It may be zero, but a flood is
// over as soon as there is nothing else to commit, so nothing waits here for long.
func (i intake) limit(idleWorkers int) int {
	if !i.flooded || i.lag >= maxLag || i.started+idleWorkers < briskStarts {
		return store.MaxCalls
	}
	return max(min(idleWorkers, store.MaxCalls)-i.queued, 0) // The calls that were just queued get their workers first.
}

// after returns the intake that follows a commit.
func (i intake) after(planned *plan.Plan, flooded bool) intake {
	next := intake{flooded: flooded, started: len(planned.Started), lag: i.lag + 1}
	for _, c := range planned.Inserts {
		if c.Due != 0 {
			next.queued++
		} else if c.State == call.Running {
			next.lag = 0
		}
	}
	return next
}
