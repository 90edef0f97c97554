package plan

import (
	"slices"

	"github.com/orderd/orderd/active/internal/call"
)

// Claim says where a call that starts has come from, and who gets it if no worker does.
type Claim struct {
	Lane
	Fetcher *Fetcher
}

// preferences says, for each of ten starts at a backend, which lane it goes to if several have calls.
// So retries get half of the starts, and each lower priority a tenth.
var preferences = func() [10][]Kind {
	retry := []Kind{Suspects, Retries, High, Normal, Low}
	normal, low := []Kind{Normal, High, Low, Suspects, Retries}, []Kind{Low, High, Normal, Suspects, Retries}
	return [10][]Kind{kinds, retry, kinds, retry, normal, retry, kinds, retry, low, retry}
}()

// claim starts the due calls in the snapshot, one of each backend in turn. Behind them come the calls that
// this batch's edits have made due, but only if the store cannot hold older calls that were not read.
func (p *planner) claim() {
	lanes := map[Lane]*candidates{}
	for _, lane := range p.snapshot.Lanes() {
		lanes[lane] = candidatesOf(lane, p.snapshot.Ready[lane])
	}
	for _, update := range p.plan.Updates {
		if c := update.New; c.Due == 0 || c.Resting(p.now) {
			continue
		} else if lane := lanes[LaneOf(c)]; lane != nil {
			lane.edited = append(lane.edited, c)
		} else if _, asked := p.snapshot.Offers[c.At()]; !asked {
			p.plan.More = true
		}
	}
	for open := p.snapshot.open(); len(open) > 0; {
		open = slices.DeleteFunc(open, func(at call.Backend) bool { return !p.serve(at, lanes) })
	}
}

// serve starts one call at a backend, and reports whether it could.
func (p *planner) serve(at call.Backend, lanes map[Lane]*candidates) bool {
	room := p.rooms.backends[at]
	for _, kind := range preferences[(room.Starts+room.taken.All)%len(preferences)] {
		if p.startNext(lanes[Lane{at, kind}]) {
			return true
		}
		// The lane's turn is kept for the next commit, which is sure to follow one that has started something.
		if p.unread[at] && room.taken.All > 0 {
			break
		}
	}
	return false
}

// candidates are the calls that may start from a lane. The stored ones are in the order in which they
// are offered to workers: the first call of each group, then the second of each, and so on.
type candidates struct {
	Lane
	stored []candidate
	edited []*call.Call
	spent  bool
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
			if turn.Group == "" && round == 0 {
				for _, c := range turn.Calls {
					lane.stored = append(lane.stored, candidate{c, &turns[i]})
				}
			} else if turn.Group != "" && round < len(turn.Calls) {
				lane.stored, more = append(lane.stored, candidate{turn.Calls[round], &turns[i]}), true
			}
		}
	}
	return lane
}

// startNext starts the next call of a lane that may start, and reports whether there was one.
func (p *planner) startNext(lane *candidates) bool {
	if lane.spent || p.rooms.ofLane(lane.Lane) <= 0 {
		return false
	}
	place := p.snapshot.Offers[lane.Backend].Places[lane.Kind]
	for len(lane.stored) > 0 {
		c, turn := lane.stored[0].call, lane.stored[0].turn
		lane.stored, p.plan.Places[lane.Lane] = lane.stored[1:], place.after(*turn, p.now)
		if _, changed := p.updated[c.Seq]; changed {
			continue
		}
		switch routed := p.routed(c); {
		case routed.Backend == c.Backend && p.mayStart(routed):
			p.update(c, p.start(routed))
			return true
		case routed.Backend != c.Backend || turn.Group != c.Group || c.Damaged(): // It moves out of the way: to its new backend, its own queue, or its alarm.
			p.update(c, routed.InOwnQueue())
			p.plan.More = true
		}
	}
	if p.cutShort(lane.Lane) {
		p.unread[lane.Backend], lane.spent = true, true
		return false
	}
	if place != (Place{}) || len(p.snapshot.Ready[lane.Lane]) > 0 {
		p.plan.Places[lane.Lane] = Place{} // The lane is empty, so its next lap starts afresh.
	}
	for len(lane.edited) > 0 {
		c := lane.edited[0]
		if lane.edited = lane.edited[1:]; p.mayStart(c) {
			p.update(c, p.start(c))
			return true
		}
	}
	lane.spent = true
	return false
}

// cutShort reports whether a lane may hold more calls that could start than were read.
func (p *planner) cutShort(lane Lane) bool {
	bytes := 0
	for _, turn := range p.snapshot.Ready[lane] {
		for _, c := range turn.Calls {
			bytes += c.Size()
		}
		if len(turn.Calls) == turn.Depth && p.rooms.ofGroup(lane, turn.Group) > 0 {
			return true
		}
	}
	return len(p.snapshot.Ready[lane]) >= p.rooms.worthReading(lane) || (bytes > 0 && bytes >= p.batch.ReadBytes)
}

// mayStart is checked before every attempt, whether its call is stored or new.
// A due call that has expired is left alone: its alarm is due, and will end it.
func (p *planner) mayStart(c *call.Call) bool {
	return !p.snapshot.Halted && c.Due != 0 && !c.Resting(p.now) && c.InWindow(p.now) && p.rooms.ofGroup(LaneOf(c), c.Group) > 0
}

// start gives a call to a worker or a fetcher. Every attempt begins here.
func (p *planner) start(c *call.Call) (started *call.Call) {
	worker, fetcher := p.rooms.take(c)
	if fetcher == nil {
		started = c.Started(p.batch.Claimant, worker, p.now)
	} else {
		started = c.Fetched(fetcher.Node, fetcher.HeartbeatTimeout, fetcher.Timeout, p.now)
	}
	p.plan.Started, p.plan.Claims = append(p.plan.Started, started), append(p.plan.Claims, Claim{LaneOf(c), fetcher})
	return started
}

// routed returns a call as its method's route has it now.
func (p *planner) routed(c *call.Call) *call.Call {
	if route, has := p.batch.Routes[c.Method]; has {
		return c.Routed(route)
	}
	return c
}
