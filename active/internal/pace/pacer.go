// Package pace slows attempts down for a backend that is in trouble. Outcomes go in, and an allowance comes out.
//
// It has three rules, and none holds a new call back for the errors of others:
//
//   - While the backend fails everything, retries go one a second.
//   - A group that is throttled starts, for a while, a little more often than it succeeds.
//   - A group whose attempts time out together gets a quarter as many in flight, and successes win them back.
//
// The last two hold for the whole backend once several groups are in such trouble.
package pace

import (
	"maps"
	"math"
	"time"
)

const (
	// longRun is how many failures in a row are more than chance, or than a few bad calls.
	longRun = 20
	// several is how many groups must be in trouble to blame their backend, and how many attempts make a crowd.
	several = 8
	// maxGroups bounds the groups that are remembered, and so the cost of each claim.
	maxGroups = 256
)

// Outcome is what the end of an attempt says about the backend.
type Outcome int

const (
	Answered  Outcome = iota // It works. A rejection shows that too.
	Failed                   // It gave an error.
	TimedOut                 // It gave no answer in time.
	Throttled                // It said that it gets too many requests.
)

// Attempt is what the pacer knows of one.
type Attempt struct {
	Seq   int64
	Group string
	Retry bool
	// FailedBefore says that the call has failed outside an outage. If it fails again, that is no sign of one.
	FailedBefore bool
	Started      time.Time
	Took         time.Duration // It is set once the attempt has ended.
}

// Allowance is how many attempts may start now: math.MaxInt if nothing restricts them. It lists only the groups that are restricted.
type Allowance struct {
	Loads
	// Again, unless it is zero, is how soon a number that is zero will rise by itself.
	Again time.Duration
}

// A governor restricts one group, or the whole backend.
type governor struct {
	brake  brake
	window window
}

func (g *governor) engaged(now time.Time) bool { return g.brake.engaged(now) || g.window.engaged(now) }

// A Pacer paces one backend. Its zero value has seen no trouble. It is not safe for concurrent use.
type Pacer struct {
	whole  governor
	groups map[string]*governor
	slowed map[string]*governor // Those of groups that are restricted.

	// These hold the calls that have failed and the groups that were throttled since the last
	// success, and the groups with a recent timeout. Each stops growing once it has shown enough.
	failed    map[int64]bool
	throttled map[string]bool
	timedOut  map[string]time.Time

	downSince, lastRetry time.Time
	lastDown             time.Time // When an answer last ended a run of failures.
	recovered            bool
}

// Start records an attempt that has been claimed.
func (p *Pacer) Start(a Attempt) {
	p.whole.brake.start(a.Started)
	if group := p.slowed[a.Group]; group != nil {
		group.brake.start(a.Started)
	}
	if a.Retry {
		p.lastRetry = a.Started
	}
}

// End records how an attempt has ended, while others are still in flight.
func (p *Pacer) End(a Attempt, outcome Outcome, others Loads) {
	group, now := p.group(a.Group), a.Started.Add(a.Took)
	switch outcome {
	case Answered:
		if p.Down() {
			// The pauses of a brief run of failures are short, and not worth a search of the store.
			p.recovered = p.recovered || now.Sub(p.downSince) >= time.Second
			p.downSince, p.lastDown = time.Time{}, now
		}
		clear(p.failed)
		clear(p.throttled)
		for _, g := range []*governor{&p.whole, group} {
			g.brake.succeed(now)
			g.window.succeed(a, now)
		}
		return
	case Throttled:
		if group.brake.throttle(now); len(p.throttled) < several {
			p.throttled[a.Group] = true
		} else {
			p.whole.brake.throttle(now)
		}
	case TimedOut:
		p.timeOut(a, group, others, now)
	}
	if group.engaged(now) && len(p.slowed) < maxGroups/2 {
		p.slowed[a.Group] = group
	}
	if !a.FailedBefore && !p.Down() {
		if p.failed[a.Seq] = true; len(p.failed) >= longRun {
			p.downSince = now
		}
	}
}

// timeOut tells the group's window and, if other groups time out too, the one that they share.
func (p *Pacer) timeOut(a Attempt, group *governor, others Loads, now time.Time) {
	group.window.timeOut(a, others.Groups[a.Group].All+1, now)
	if !p.whole.window.engaged(now) {
		maps.DeleteFunc(p.timedOut, func(_ string, at time.Time) bool { return now.Sub(at) > a.Took })
	}
	if len(p.timedOut) < several && !p.whole.window.overtook(a) {
		p.timedOut[a.Group] = now
	}
	if len(p.timedOut) > 1 {
		p.whole.window.timeOut(a, others.All+1, now)
	}
}

func (p *Pacer) group(name string) *governor {
	if p.groups == nil {
		p.groups, p.slowed = map[string]*governor{}, map[string]*governor{}
		p.failed, p.throttled, p.timedOut = map[int64]bool{}, map[string]bool{}, map[string]time.Time{}
	}
	if p.groups[name] == nil {
		if len(p.groups) >= maxGroups {
			clear(p.groups)
			maps.Copy(p.groups, p.slowed)
		}
		p.groups[name] = &governor{}
	}
	return p.groups[name]
}

// Allow returns what may start now, beside the attempts that are in flight.
func (p *Pacer) Allow(inFlight Loads, now time.Time) (a Allowance) {
	soonest := func(wait time.Duration) {
		if wait > 0 && (a.Again == 0 || wait < a.Again) {
			a.Again = wait
		}
	}
	starts, wait := p.whole.brake.room(now)
	soonest(wait)
	a.Load, a.Groups = Load{starts, math.MaxInt}, map[string]Load{}
	if shared := p.whole.window.room(inFlight.Load, now); len(p.timedOut) >= several {
		a.Load = a.min(shared)
	} else if p.whole.window.engaged(now) { // The few groups that time out divide its room, and the others go free.
		left := len(p.timedOut)
		for name := range p.timedOut {
			part := (shared.All + left - 1) / left
			shared.All, left = shared.All-part, left-1
			// One timeout may be the fault of one call, and must not put its group behind another that fills the window.
			if own := inFlight.Groups[name]; own.All == own.Retries && p.group(name).window.timeouts <= 1 {
				part = max(part, 1)
			}
			a.Groups[name] = Load{part, shared.Retries}
		}
	}
	if wait := p.lastRetry.Add(time.Second).Sub(now); p.Down() && wait > 0 {
		a.Retries = 0
		soonest(wait)
	} else if p.Down() {
		a.Retries = min(a.Retries, 1)
	}
	maps.DeleteFunc(p.slowed, func(_ string, group *governor) bool { return !group.engaged(now) })
	for name, group := range p.slowed {
		starts, wait := group.brake.room(now)
		soonest(wait)
		room := group.window.room(inFlight.Groups[name], now).min(Load{starts, starts})
		if part, shares := a.Groups[name]; shares {
			room = room.min(part)
		}
		a.Groups[name] = room
	}
	return a
}

// Down reports whether the backend is failing everything.
func (p *Pacer) Down() bool { return !p.downSince.IsZero() }

// Recovered reports, once, that the backend has answered after failing everything.
func (p *Pacer) Recovered() (recovered bool) {
	recovered, p.recovered = p.recovered, false
	return recovered
}

// Slows reports whether a call of a group may be held back.
func (p *Pacer) Slows(group string, retry bool, now time.Time) bool {
	shares := len(p.timedOut) >= several || !p.timedOut[group].IsZero()
	return (retry && p.Down()) || p.whole.brake.engaged(now) || (shares && p.whole.window.engaged(now)) ||
		(p.slowed[group] != nil && p.slowed[group].engaged(now))
}

// Recent reports whether any calls have been held back within a time. A brake is released for a moment
// now and then, and a good call may come between runs of bad ones. Neither should look like the end of pacing.
func (p *Pacer) Recent(within time.Duration, now time.Time) bool {
	recent := p.Down() || now.Sub(p.lastDown) < within || p.whole.engaged(now.Add(-within))
	for _, group := range p.groups {
		recent = recent || group.engaged(now.Add(-within))
	}
	return recent
}
