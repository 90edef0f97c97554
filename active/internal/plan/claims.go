package plan

import (
	"slices"

	"github.com/orderd/orderd/active/internal/call"
)

// claim gives the due calls in the snapshot to the idle workers, one from each lane
// in turn. Leftover workers go to the calls that this batch's edits have made due, and
// then to its arrivals, but only if the store cannot hold older calls that were not read.
func (p *planner) claim() {
	p.idle, p.rooms = p.batch.Workers, p.batch.rooms(p.snapshot)
	edited := len(p.plan.Updates)
	var lanes []*candidates
	for _, lane := range p.batch.Lanes {
		lanes = append(lanes, candidatesOf(lane, p.snapshot.Ready[lane]))
	}
	for started := true; started; {
		started = false
		for _, lane := range lanes {
			started = p.startNext(lane) || started
		}
	}
	for _, lane := range lanes {
		if len(lane.calls) > 0 || !p.open(lane.Lane) {
			continue
		}
		if p.cutShort(p.snapshot.Ready[lane.Lane]) {
			p.unread = true
		} else {
			p.plan.Places[lane.Lane] = Place{} // The lane is empty, so its next lap starts afresh.
		}
	}
	if p.unread {
		p.idle = nil
	}
	for _, update := range p.plan.Updates[:edited] {
		if p.mayStart(update.New) {
			p.update(update.New, p.start(update.New))
		}
	}
}

// candidates are the calls that were read from a lane, in the order in which they are
// offered to workers: the first call of each group, then the second of each, and so on.
type candidates struct {
	Lane
	calls []candidate
}

type candidate struct {
	call *call.Call
	turn *Turn
}

func candidatesOf(of Lane, turns []Turn) *candidates {
	lane := &candidates{Lane: of}
	for round, more := 0, true; more; round++ {
		more = false
		for i, turn := range turns {
			if round < len(turn.Calls) {
				lane.calls, more = append(lane.calls, candidate{turn.Calls[round], &turns[i]}), true
			}
		}
	}
	return lane
}

// startNext starts the next call of a lane that may start, and reports whether there was one.
func (p *planner) startNext(lane *candidates) bool {
	for len(lane.calls) > 0 && p.open(lane.Lane) {
		c, turn := lane.calls[0].call, lane.calls[0].turn
		lane.calls, p.plan.Places[lane.Lane] = lane.calls[1:], p.batch.Places[lane.Lane].after(*turn, p.now)
		if _, changed := p.updated[c.Seq]; changed {
			continue
		}
		if p.mayStart(c) {
			p.update(c, p.start(c))
			return true
		}
	}
	return false
}

// cutShort reports whether a lane may hold more calls that could start than were read.
func (p *planner) cutShort(turns []Turn) bool {
	bytes := 0
	for _, turn := range turns {
		for _, c := range turn.Calls {
			bytes += c.Size()
		}
		if len(turn.Calls) == turn.Depth && p.rooms[turn.Calls[0].Method].Of(turn.Group) > 0 {
			return true
		}
	}
	return bytes > 0 && bytes >= p.batch.ReadBytes
}

// open reports whether another call may start from a lane.
func (p *planner) open(lane Lane) bool {
	return len(p.idle) > 0 && slices.Contains(p.batch.Lanes, lane) && p.rooms[lane.Method].in(lane) > 0 &&
		(lane.Kind != Suspects || !p.startedSuspect)
}

// mayStart is checked before every attempt, whether its call is stored or new.
// A due call that has expired is left alone: its alarm is due, and will end it.
func (p *planner) mayStart(c *call.Call) bool {
	return c.Due != 0 && !c.Resting(p.now) && c.InWindow(p.now) && p.open(LaneOf(c)) && p.rooms[c.Method].Of(c.Group) > 0
}

// start gives a call to the next idle worker. Every attempt begins here.
func (p *planner) start(c *call.Call) *call.Call {
	started := c.Started(p.batch.Claimant, p.idle[0], p.now)
	p.idle, p.startedSuspect = p.idle[1:], p.startedSuspect || c.Suspect
	p.rooms[c.Method].take(LaneOf(c), c.Group)
	p.plan.Started, p.plan.Served = append(p.plan.Started, started), append(p.plan.Served, LaneOf(c))
	return started
}
