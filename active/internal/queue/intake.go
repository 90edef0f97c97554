package queue

import "github.com/orderd/orderd/active/internal/plan"

// briskStarts is how many attempts must start in each commit for the store, and not
// the handlers, to count as what the workers wait for.
const briskStarts = maxBatch / 8

// intake keeps a flood of arrivals from making work for a store that is the bottleneck.
//
// An arrival that starts at once is written twice. One that is queued is written three
// times and read back, and the worker that then claims it is missing for the next arrival.
// So while workers come free briskly, a flood waits for them in the inbox, and not in
// the store. The zero intake lets a whole batch in.
type intake struct {
	flooded         bool // The last batch left work in the inbox.
	started, queued int  // By the last commit.
}

// limit returns how many arrivals the next batch may take. It is never zero twice in a row.
func (i intake) limit(idleWorkers int) int {
	if !i.flooded || min(i.started, idleWorkers) < briskStarts {
		return maxBatch
	}
	return max(idleWorkers-i.queued, 0)
}

func intakeAfter(planned *plan.Plan, flooded bool) intake {
	i := intake{flooded: flooded, started: len(planned.Started)}
	for _, c := range planned.Inserts {
		if c.Due != 0 {
			i.queued++
		}
	}
	return i
}
