package plan

import (
	"cmp"
	"errors"

	"github.com/orderd/orderd/active/internal/call"
)

// Group is the calls of one method that have the same group.
type Group struct{ Method, Name string }

// GroupOf returns the group of a call.
func GroupOf(c *call.Call) Group { return Group{c.Method, c.Group} }

// FullError refuses an arrival because its method or group is at its limit of unfinished calls.
type FullError struct {
	OfGroup bool
	Limit   int64
}

func (*FullError) Error() string { return ErrQueueFull.Error() }
func (*FullError) Unwrap() error { return ErrQueueFull }

// Uncounted returns the groups whose unfinished calls the store must count. The store
// may stop counting a group at the number given, which is one more than its limit.
func (b *Batch) Uncounted() map[Group]int64 {
	uncounted := map[Group]int64{}
	if b.Limits.Len() == 0 {
		return uncounted
	}
	for _, c := range b.Arrivals {
		_, counted := b.counted(c)
		_, delivers := b.Advances[c]
		if most := b.Limits.Of(c.Method).MaxUnfinished(c.Group); most > 0 && !counted && !delivers {
			uncounted[GroupOf(c)] = most + 1
		}
	}
	return uncounted
}

func (b *Batch) counted(c *call.Call) (count int64, known bool) {
	if b.Counted == nil {
		return 0, false
	}
	return b.Counted(GroupOf(c))
}

// unfinished returns the count of a call's group as the plan so far has left it, if that is known.
func (p *planner) unfinished(c *call.Call) (count int64, known bool) {
	if count, known = p.plan.Unfinished[GroupOf(c)]; known {
		return count, true
	}
	return p.batch.counted(c)
}

// full returns the error for an arrival that there is no room for, or nil.
func (p *planner) full(c *call.Call) error {
	if series := p.batch.Series[c]; series != nil {
		if err := cmp.Or(series.Obstacle, p.plan.Obstacles[series]); err != nil {
			return err
		}
	}
	limits := p.batch.Limits.Of(c.Method)
	most := limits.Capacity(p.batch.QueueLimit)
	if p.backlog[c.Method] >= most {
		return &FullError{Limit: most}
	}
	count, _ := p.unfinished(c)
	if most := limits.MaxUnfinished(c.Group); most > 0 && count >= most {
		return &FullError{OfGroup: true, Limit: most}
	}
	if p.lines[c.Object()].Length >= MaxLine {
		return ErrLineFull
	}
	return nil
}

// obstruct keeps the rest of an arrival's series from passing it, if it has to wait.
func (p *planner) obstruct(c *call.Call, err error) {
	series := p.batch.Series[c]
	if series != nil && (errors.Is(err, ErrBusy) || errors.Is(err, ErrQueueFull)) {
		p.plan.Obstacles[series] = cmp.Or(series.Obstacle, p.plan.Obstacles[series], err)
	}
}

// recount adds n calls to their method's count and, if it is known, to their group's. It leaves a count
// above the limit alone: the store may have stopped counting there, so subtracting
// from it could show room that the group does not have.
func (p *planner) recount(c *call.Call, n int64) {
	p.backlog[c.Method] += n
	count, counted := p.unfinished(c)
	if counted && count <= p.batch.Limits.Of(c.Method).MaxUnfinished(c.Group) {
		p.plan.Unfinished[GroupOf(c)] = count + n
	}
}
