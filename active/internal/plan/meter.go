package plan

import (
	"math"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

// Meter is how much of its limits a backend or a whole method uses now, over all processes.
type Meter struct {
	Running   map[string]int // By group.
	NextStart call.Time      // When the rate allows another start.
	// At is when the meter was read. Rates are computed for this time, not the snapshot's.
	// Otherwise the plan could find room for more calls than the store has read.
	At call.Time
}

// Metered names the backends and the whole methods whose meters a snapshot needs.
func (b *Batch) Metered(snapshot *Snapshot) (metered []call.Backend) {
	if b.Limits.Len() == 0 {
		return nil
	}
	for _, backend := range snapshot.open() {
		for _, at := range []call.Backend{backend.Whole(), backend} {
			if b.Limits.Of(at.Method).Metered(at.Name) && !slices.Contains(metered, at) {
				metered = append(metered, at)
			}
		}
	}
	return metered
}

// limited returns how many starts the limit of a backend or of a whole method allows.
func (b *Batch) limited(at call.Backend, snapshot *Snapshot) int {
	limits, starts := b.Limits.Of(at.Method), math.MaxInt
	meter, read := snapshot.Meters[at]
	if limits.Metered(at.Name) && !read {
		return 0
	}
	if most := limits.On(at.Name).GetMaxRunning(); most > 0 {
		starts = int(most)
		for _, running := range meter.Running {
			starts -= running
		}
	}
	if perSecond := limits.On(at.Name).GetMaxPerSecond(); perSecond > 0 {
		starts = min(starts, rate(perSecond).allows(meter.NextStart, meter.At))
	}
	return starts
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
	for _, at := range p.batch.Metered(p.snapshot) {
		meter, read := p.snapshot.Meters[at]
		if !read {
			p.again(minAgain)
			continue
		}
		if r := rate(p.batch.Limits.Of(at.Method).On(at.Name).GetMaxPerSecond()); r > 0 {
			starts := p.rooms.backends[at].taken.All
			next := r.next(meter.NextStart, meter.At).Add(r.timeFor(starts))
			if starts > 0 {
				p.plan.NextStarts[at] = next
			}
			if next > meter.At {
				p.again(max(next.Sub(p.now), minAgain))
			}
		}
	}
	for _, offer := range p.snapshot.Offers {
		if offer != nil && offer.Allowed.Again > 0 {
			p.again(offer.Allowed.Again)
		}
	}
	for _, update := range p.plan.Updates {
		old, limits := update.Old, p.batch.Limits.Of(update.Old.Method)
		freesRoom := old.State.Working() && (update.New.State != old.State || update.New.Attempts != old.Attempts)
		p.plan.More = p.plan.More || (freesRoom && (limits.Metered("") || limits.Metered(old.Backend)))
	}
}

func (p *planner) again(after time.Duration) {
	if p.plan.Again == 0 || after < p.plan.Again {
		p.plan.Again = after
	}
}
