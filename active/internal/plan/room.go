package plan

import (
	"cmp"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

// Meter is a method's current use of its limits, over all processes.
type Meter struct {
	Running   map[string]int // By group.
	NextStart call.Time      // When the method's rate allows another start.
	// At is when the meter was read. Rates are computed for this time, not the snapshot's.
	// Otherwise the plan could find room for more calls than the store has read.
	At call.Time
}

// Metered names the methods whose meters the batch needs.
func (b *Batch) Metered() (methods []string) {
	for _, lane := range b.Lanes {
		if limits := b.Limits.Of(lane.Method); lane.Kind == Fresh && limits.Metered && !limits.AllPaused() {
			methods = append(methods, lane.Method)
		}
	}
	return methods
}

// Allowance is how many attempts of a method one process may start in one batch.
type Allowance struct {
	Starts  int
	Retries int            // How many of those may be of calls that have failed or crashed.
	Groups  map[string]int // It holds the groups that may have fewer.
}

// Room is how many more attempts of a method may start. It is computed from the
// snapshot alone, so room that a plan's edits free up is only used by the next plan.
type Room struct {
	Total   int
	retries int
	Groups  map[string]int
	Others  int // The room of each group that is not in Groups.
}

// Of returns the room of a group.
func (r Room) Of(group string) int {
	if room, listed := r.Groups[group]; listed {
		return min(room, r.Total)
	}
	return min(r.Others, r.Total)
}

// in returns the room of a lane.
func (r Room) in(lane Lane) int {
	if lane.Kind == Fresh {
		return r.Total
	}
	return min(r.Total, r.retries)
}

func (r *Room) take(lane Lane, group string) {
	if lane.Kind != Fresh {
		r.retries--
	}
	if r.Groups != nil {
		r.Groups[group] = r.Of(group) - 1
	}
	r.Total--
}

func (b *Batch) rooms(snapshot *Snapshot) map[string]*Room {
	rooms := map[string]*Room{}
	for _, lane := range b.Lanes {
		if rooms[lane.Method] == nil {
			rooms[lane.Method] = b.room(lane.Method, snapshot)
		}
	}
	return rooms
}

func (b *Batch) room(method string, snapshot *Snapshot) *Room {
	limits, workers := b.Limits.Of(method), len(b.Workers)
	meter, read := snapshot.Meters[method]
	if limits.AllPaused() || (limits.Metered && !read) {
		return &Room{}
	}
	room := &Room{Total: workers, retries: workers, Others: cmp.Or(int(limits.Each.GetMaxRunning()), workers)}
	allowed, capped := b.Allowed[method]
	if capped {
		room.Total, room.retries = min(room.Total, allowed.Starts), allowed.Retries
	}
	if perSecond := limits.Whole.GetMaxPerSecond(); perSecond > 0 {
		room.Total = min(room.Total, rate(perSecond).allows(meter.NextStart, meter.At))
	}
	if limits.Each != nil || limits.Groups != nil || allowed.Groups != nil {
		room.Groups = make(map[string]int, len(limits.Groups)+len(meter.Running))
	}
	for group, l := range limits.Groups {
		if l.GetPaused() {
			room.Groups[group] = 0
		} else if most := int(l.GetMaxRunning()); most > 0 {
			room.Groups[group] = most
		}
	}
	running := 0
	for group, count := range meter.Running {
		running += count
		if most := limits.MaxRunning(group); most > 0 && !limits.Paused(group) {
			room.Groups[group] = most - count
		}
	}
	for group, most := range allowed.Groups {
		room.Groups[group] = min(room.Of(group), most)
	}
	if most := int(limits.Whole.GetMaxRunning()); most > 0 {
		room.Total = min(room.Total, most-running)
	}
	return room
}

const (
	// rateSlack is how much lost time a rate may make up for, when a start comes late.
	rateSlack = 50 * time.Millisecond
	// minAgain keeps a high rate, or a meter that another replica has locked, from causing a flood of commits.
	minAgain = 5 * time.Millisecond
)

// A rate is starts per second.
type rate float64

func (r rate) timeFor(starts int) time.Duration {
	return time.Duration(float64(starts) / float64(r) * float64(time.Second))
}

// next returns when the next start is allowed, given the stored time. Idle time is not
// saved up for a burst, beyond rateSlack. A stored time that is too far ahead comes from
// an earlier, lower rate or from a step of the clock, and is ignored.
func (r rate) next(stored, now call.Time) call.Time {
	if stored > now.Add(r.timeFor(1)) {
		return now
	}
	return max(stored, now.Add(-rateSlack))
}

func (r rate) allows(stored, now call.Time) int {
	late := now.Sub(r.next(stored, now))
	if late < 0 {
		return 0
	}
	return 1 + int(late.Seconds()*float64(r))
}

// meter records the plan's starts against the rates, and says when there will be room again.
func (p *planner) meter() {
	for _, method := range p.batch.Metered() {
		meter, read := p.snapshot.Meters[method]
		if !read {
			p.again(0)
			continue
		}
		if r := rate(p.batch.Limits.Of(method).Whole.GetMaxPerSecond()); r > 0 {
			starts := p.plan.starts(method)
			next := r.next(meter.NextStart, meter.At).Add(r.timeFor(starts))
			if starts > 0 {
				p.plan.NextStarts[method] = next
			}
			if next > meter.At {
				p.again(next.Sub(p.now))
			}
		}
	}
	for _, update := range p.plan.Updates {
		if update.Old.State == call.Running && update.New.Claim() != update.Old.Claim() && p.batch.Limits.Of(update.Old.Method).Metered {
			p.plan.More = true
		}
	}
}

func (p *planner) again(after time.Duration) {
	if after = max(after, minAgain); p.plan.Again == 0 || after < p.plan.Again {
		p.plan.Again = after
	}
}
