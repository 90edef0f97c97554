// Package pace slows attempts down for a backend that is in trouble. Outcomes go in, and an allowance comes out.
//
// It has two rules, and neither holds a new call back for the errors of others:
//
//   - While the backend fails everything, retries go one a second.
//   - A group that is throttled starts, for a while, a little more often than it succeeds.
//     If several groups are throttled, that holds for the whole backend.
package pace

import (
	"maps"
	"math"
	"sync"
	"time"
)

const (
	// longRun is how many failures in a row are more than chance, or than a few bad calls.
	longRun = 20
	// several is how many groups a run of throttling must span to be the backend's own quota at work.
	several = 8
	// maxGroups bounds the groups that are remembered, and so the cost of each claim.
	maxGroups = 256
)

// Outcome is what the end of an attempt says about the backend.
type Outcome int

const (
	Answered  Outcome = iota // It works. A rejection shows that too.
	Failed                   // It gave an error, or no answer.
	Throttled                // It said that it gets too many requests.
)

// Attempt is what the pacer knows of one.
type Attempt struct {
	Seq   int64
	Group string
	Retry bool
	// FailedBefore says that the call has failed outside an outage. If it fails again, that is no sign of one.
	FailedBefore bool
}

// Allowance is how many attempts may start now.
type Allowance struct {
	Starts  int            // It is math.MaxInt if nothing restricts them.
	Retries int            // How many of those may be retries.
	Groups  map[string]int // It holds the groups that are restricted.
	// Again, unless it is zero, is how soon one of these that is zero will rise.
	Again time.Duration
}

// A Pacer paces one backend. Its zero value has seen no trouble.
type Pacer struct {
	mu     sync.Mutex
	whole  brake
	groups map[string]*brake
	braked map[string]*brake // Those of groups that are restricted.

	// These hold the calls that have failed and the groups that were throttled since
	// the last success. Each stops growing once it has shown enough.
	failed    map[int64]bool
	throttled map[string]bool

	downSince, lastRetry time.Time
	recovered            bool
}

// Start records an attempt that has been claimed.
func (p *Pacer) Start(a Attempt, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.whole.start(now)
	if group := p.braked[a.Group]; group != nil {
		group.start(now)
	}
	if a.Retry {
		p.lastRetry = now
	}
}

// End records how an attempt has ended.
func (p *Pacer) End(a Attempt, outcome Outcome, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch group := p.group(a.Group); outcome {
	case Answered:
		// The pauses of a brief run of failures are short, and not worth a search of the store.
		p.recovered = p.recovered || (p.down() && now.Sub(p.downSince) >= time.Second)
		p.downSince = time.Time{}
		clear(p.failed)
		clear(p.throttled)
		p.whole.succeed(now)
		group.succeed(now)
	case Throttled:
		if group.throttle(now); group.engaged(now) && len(p.braked) < maxGroups/2 {
			p.braked[a.Group] = group
		}
		if len(p.throttled) < several {
			p.throttled[a.Group] = true
		} else {
			p.whole.throttle(now)
		}
	}
	if outcome != Answered && !a.FailedBefore && !p.down() {
		p.failed[a.Seq] = true
		if len(p.failed) >= longRun {
			p.downSince = now
		}
	}
}

func (p *Pacer) group(name string) *brake {
	if p.groups == nil {
		p.groups, p.braked, p.failed, p.throttled = map[string]*brake{}, map[string]*brake{}, map[int64]bool{}, map[string]bool{}
	}
	if p.groups[name] == nil {
		if len(p.groups) >= maxGroups {
			clear(p.groups)
			maps.Copy(p.groups, p.braked)
		}
		p.groups[name] = &brake{}
	}
	return p.groups[name]
}

func (p *Pacer) down() bool { return !p.downSince.IsZero() }

// Allow returns what may start now.
func (p *Pacer) Allow(now time.Time) (a Allowance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	soonest := func(wait time.Duration) {
		if wait > 0 && (a.Again == 0 || wait < a.Again) {
			a.Again = wait
		}
	}
	a.Starts, a.Again = p.whole.room(now)
	switch wait := p.lastRetry.Add(time.Second).Sub(now); {
	case !p.down():
		a.Retries = math.MaxInt
	case wait <= 0:
		a.Retries = 1
	default:
		soonest(wait)
	}
	maps.DeleteFunc(p.braked, func(_ string, group *brake) bool { return !group.engaged(now) })
	for name, group := range p.braked {
		if a.Groups == nil {
			a.Groups = map[string]int{}
		}
		room, wait := group.room(now)
		a.Groups[name] = room
		soonest(wait)
	}
	return a
}

// Down reports whether the backend is failing everything.
func (p *Pacer) Down() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.down()
}

// Recovered reports, once, that the backend has answered after failing everything.
func (p *Pacer) Recovered() (recovered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	recovered, p.recovered = p.recovered, false
	return recovered
}

// Slows reports whether a call of a group may be held back.
func (p *Pacer) Slows(group string, retry bool, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return (retry && p.down()) || p.whole.engaged(now) || (p.braked[group] != nil && p.braked[group].engaged(now))
}

// Recent reports whether any calls have been held back within a time. A brake is
// released for a moment now and then, which should not look like the end of pacing.
func (p *Pacer) Recent(within time.Duration, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	recent := p.down() || p.whole.engaged(now.Add(-within))
	for _, group := range p.groups {
		recent = recent || group.engaged(now.Add(-within))
	}
	return recent
}
