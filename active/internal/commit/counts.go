package commit

import (
	"maps"
	"time"

	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/wake"
)

// countCost is a generous guess at the time that it takes to count one call.
const countCost = 250 * time.Nanosecond

// groupCounts caches the number of unfinished calls of groups that have a limit on it,
// so that a large group is not counted again for each arrival. This process's plans keep
// the counts up to date. They miss what other replicas do, so each count soon expires.
type groupCounts struct {
	tag    int64 // The tag of the limits. Counting stops at a limit, so other limits need new counts.
	counts map[plan.Group]groupCount
}

type groupCount struct {
	calls   int64
	expires time.Time
}

// known returns the function that looks up the unexpired counts.
func (g *groupCounts) known(limits limit.Set, now time.Time) func(plan.Group) (int64, bool) {
	if len(g.counts) == 0 || g.tag != limits.Tag() {
		*g = groupCounts{tag: limits.Tag()}
	}
	counts := g.counts // A store that hangs may call the function after g has been replaced.
	return func(group plan.Group) (int64, bool) {
		count := counts[group]
		return count.calls, now.Before(count.expires)
	}
}

// keep caches the counts from a plan. A new count expires after a tick or, if that is longer,
// after twenty times its estimated cost, so that counting takes at most 5% of the time.
func (g *groupCounts) keep(batch *plan.Batch, planned *plan.Plan, began time.Time) {
	for group, count := range planned.Unfinished {
		if g.counts == nil {
			g.counts = map[plan.Group]groupCount{}
		}
		expires := g.counts[group].expires
		if _, known := batch.Counted(group); !known {
			expires = began.Add(max(wake.Tick, 20*countCost*time.Duration(count)))
		}
		g.counts[group] = groupCount{count, expires}
	}
}

func (g *groupCounts) prune(now time.Time) {
	maps.DeleteFunc(g.counts, func(_ plan.Group, count groupCount) bool { return now.After(count.expires) })
}
