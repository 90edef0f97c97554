package plan

import (
	"cmp"
	"slices"

	"github.com/orderd/orderd/active/internal/call"
)

// claim deals the due calls to the idle workers, one from each lane in turn.
// It leaves workers to the arrivals only if no stored call can be waiting.
func (p *planner) claim() {
	p.idle = p.batch.Workers
	due, complete := p.dueCalls()
	tookSuspect := false
	for round, more := 0, true; more; round++ {
		more = false
		for lane, calls := range due {
			if len(p.idle) == 0 {
				return
			}
			more = more || round+1 < len(calls)
			if round >= len(calls) || (calls[round].Suspect && tookSuspect) || !p.mayStart(calls[round]) {
				continue
			}
			p.update(calls[round], p.start(calls[round]))
			p.plan.NextLane = lane + 1
			tookSuspect = tookSuspect || calls[round].Suspect
		}
	}
	if !complete {
		p.idle, p.plan.More = nil, true
	}
}

// dueCalls returns the due calls of each lane as the edits have left them,
// longest due first. They are not complete if a lane was cut short by its bytes,
// or if an edited call took a place in it that another could have had.
func (p *planner) dueCalls() (due [][]*call.Call, complete bool) {
	due, complete = make([][]*call.Call, len(p.batch.Lanes)), true
	for lane, ready := range p.snapshot.Ready {
		bytes := 0
		for _, c := range ready {
			bytes += c.Size()
			if _, edited := p.updated[c.Seq]; edited {
				complete = false
			} else {
				due[lane] = append(due[lane], c)
			}
		}
		if len(ready) > 0 && bytes >= p.batch.LaneBytes {
			complete = false
		}
	}
	for _, update := range p.plan.Updates {
		if c := update.New; c.Due != 0 && c.Due <= p.now {
			if lane := slices.Index(p.batch.Lanes, Lane{c.Method, c.Suspect}); lane >= 0 {
				due[lane] = append(due[lane], c)
			}
		}
	}
	for _, calls := range due {
		slices.SortStableFunc(calls, func(a, b *call.Call) int { return cmp.Compare(a.Due, b.Due) })
	}
	return due, complete
}

// mayStart is the gate that every attempt passes, whether its call is stored or new.
// A due call that has expired is left alone: its alarm has rung, and will end it.
func (p *planner) mayStart(c *call.Call) bool {
	room, bounded := p.room[c.Method]
	return len(p.idle) > 0 && c.InWindow(p.now) && (!bounded || room > 0)
}

// start gives a call to the next idle worker. Every attempt begins here.
func (p *planner) start(c *call.Call) *call.Call {
	started := c.Started(p.batch.Claimant, p.idle[0], p.now)
	p.idle = p.idle[1:]
	if room, bounded := p.room[c.Method]; bounded {
		p.room[c.Method] = room - 1
	}
	p.plan.Started = append(p.plan.Started, started)
	return started
}
