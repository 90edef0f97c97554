package plan

import "github.com/orderd/orderd/active/internal/call"

// join puts a call at the back of its line, where it is not due unless it is
// also at the front. The call must be a new revision that nobody else holds yet.
func (p *planner) join(c *call.Call) {
	object := c.Object()
	line := p.lines[object]
	c.Position = line.LastPosition + 1
	if line.Length > 0 {
		c.Due = 0
	}
	if c.Keyed {
		line.Length, line.LastPosition = line.Length+1, c.Position
		p.lines[object] = line
	}
}

// leave takes a finished call out of its line's count, if the line was counted.
func (p *planner) leave(c *call.Call) {
	object := c.Object()
	if line := p.lines[object]; line.Length > 0 {
		line.Length--
		p.lines[object] = line
	}
}

// promote makes due each call that the edits have left at the front of its line.
func (p *planner) promote() {
	fronts := map[string]*call.Call{}
	var objects []string // The keys of fronts, in an order that does not vary.
	consider := func(object string, c *call.Call) {
		if c == nil || c.State.Final() {
			return
		}
		front := fronts[object]
		if front == nil {
			objects = append(objects, object)
		}
		if front == nil || c.Position < front.Position {
			fronts[object] = c
		}
	}
	for _, target := range p.snapshot.targets {
		// A call without a key has its id as its subject, so it is first in a line of its own.
		if c := target.Call; c != nil && !p.busy(c) {
			object := Subject(c)
			consider(object, p.lines[object].Next)
			consider(object, p.current(c.Seq))
		}
	}
	for _, object := range objects {
		if front := fronts[object]; front.State == call.Queued && front.Due == 0 {
			p.update(front, p.routed(front).DueAt(p.now))
		}
	}
	// Put the promoted calls into the answers too. Without its due time, a call would
	// look to the caller as if it still waited for an earlier one.
	for i, answer := range p.plan.Edited {
		if c := answer.Call; c != nil && c.State == call.Queued && c == fronts[Subject(c)] {
			p.plan.Edited[i].Call = p.current(c.Seq)
		}
	}
}
