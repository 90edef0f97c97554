package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// ErrTooManyLimits means that the store holds limit.Max already.
var ErrTooManyLimits = errors.New("too many limits")

// SetLimit replaces a limit for every process.
func (q *Queue) SetLimit(ctx context.Context, l *activev1.Limit, action call.Action) error {
	if limit.Restricts(l) {
		if err := q.Upgrade(ctx); err != nil {
			return err
		}
	}
	defer q.inbox.requestPoll()
	for { // It repeats only if somebody else has changed a limit meanwhile.
		settings, err := q.store.Settings(ctx)
		if err != nil {
			return err
		}
		next, err := settings.Limits.With(l)
		if err != nil {
			return err
		}
		if next.Len() > limit.Max {
			return ErrTooManyLimits
		}
		if replaced, err := q.store.ReplaceLimits(ctx, settings.Limits, next, action); err != nil {
			return err
		} else if replaced {
			q.limits.Store(&next)
			return nil
		}
	}
}

// Methods returns the names of the methods that this process can run, sorted.
func (q *Queue) Methods() []string { return slices.Sorted(maps.Keys(q.methods)) }

// Holding infers what keeps a due call from starting, without reading the store. It
// blames pacing or a limit only if this process has an idle worker.
func (q *Queue) Holding(c *call.Call) activev1.Wait {
	limits, idle := q.limits.Load().Of(c.Method), q.attempts.count() < q.config.Workers
	switch m := q.methods[c.Method]; {
	case q.paused.Load() || limits.Paused(c.Group):
		return activev1.Wait_WAIT_PAUSE
	case idle && m != nil && m.pacer.active():
		return activev1.Wait_WAIT_PACING
	case idle && limits.Slows(c.Group):
		return activev1.Wait_WAIT_LIMIT
	default:
		return activev1.Wait_WAIT_WORKER
	}
}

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

// known returns the unexpired counts of the groups that a batch touches.
func (g *groupCounts) known(batch *plan.Batch, now time.Time) map[plan.Group]int64 {
	if len(g.counts) == 0 || g.tag != batch.Limits.Tag() {
		*g = groupCounts{tag: batch.Limits.Tag()}
		return nil
	}
	known := map[plan.Group]int64{}
	add := func(c *call.Call) {
		if count := g.counts[plan.GroupOf(c)]; now.Before(count.expires) {
			known[plan.GroupOf(c)] = count.calls
		}
	}
	for _, edit := range batch.Edits {
		add(edit.Call)
	}
	for _, c := range batch.Arrivals {
		add(c)
	}
	return known
}

// keep caches the counts from a plan. A new count expires after a tick or, if that is longer,
// after twenty times its estimated cost, so that counting takes at most 5% of the time.
func (g *groupCounts) keep(batch *plan.Batch, planned *plan.Plan, began time.Time) {
	for group, count := range planned.Unfinished {
		if g.counts == nil {
			g.counts = map[plan.Group]groupCount{}
		}
		expires := g.counts[group].expires
		if _, known := batch.Counted[group]; !known {
			expires = began.Add(max(tick, 20*countCost*time.Duration(count)))
		}
		g.counts[group] = groupCount{count, expires}
	}
}

func (g *groupCounts) prune(now time.Time) {
	maps.DeleteFunc(g.counts, func(_ plan.Group, count groupCount) bool { return now.After(count.expires) })
}
