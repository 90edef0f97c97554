// Package pace slows attempts down for a backend that is in trouble. Outcomes go in, and an allowance comes out.
//
// It has three rules, and none needs a guess at whether a failure is the backend's or the call's own:
//
//   - While the backend fails everything, retries go one a second. First attempts are not held.
//   - A group that is throttled starts a little more often than it succeeds.
//   - A group whose attempts get no answer has half as many in flight, and more again with each success.
//
// The last two apply to the whole backend once several groups meet them.
package pace

import (
	"maps"
	"sync"
	"time"
)

const (
	// downAfter is how many different calls must fail, with no success in between, for the backend to count as failing everything.
	downAfter = 20
	// several is how many groups must be in trouble for that to be the backend's.
	several = 8
	// maxBraked bounds the groups that are restricted by themselves, and so the cost of each claim.
	maxBraked = 128
)

// Outcome is what the end of an attempt says about the backend.
type Outcome int

const (
	Stopped    Outcome = iota // Nothing: this process ended the attempt.
	Answered                  // It works. A rejection shows that too.
	Failed                    // It gave an error.
	Throttled                 // It said that it gets too many requests.
	Unanswered                // The attempt timed out, or got no connection.
)

// Attempt is what the pacer knows of one.
type Attempt struct {
	Seq     int64
	Group   string
	Started time.Time
	Retry   bool
}

// Allowance is how many attempts may start now.
type Allowance struct {
	Starts int            // It is math.MaxInt if nothing restricts them.
	Groups map[string]int // It holds the groups that are restricted.
}

// A Pacer paces one backend. Its zero value has seen no trouble.
type Pacer struct {
	mu     sync.Mutex
	whole  brake
	groups map[string]*brake
	braked map[string]*brake // Those of groups that are restricted.

	// Each of these stops growing once it has shown enough.
	failed     map[int64]bool       // The calls that have failed since the last success.
	unanswered map[string]bool      // The groups that have had no answer since then.
	throttled  map[string]time.Time // When each group last began to be throttled.

	downSince time.Time
	lastRetry time.Time
	recovered bool
}

// Start records an attempt that has been claimed.
func (p *Pacer) Start(a Attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.groups == nil {
		p.groups, p.braked = map[string]*brake{}, map[string]*brake{}
		p.failed, p.unanswered, p.throttled = map[int64]bool{}, map[string]bool{}, map[string]time.Time{}
	}
	if len(p.groups) > 2*(p.whole.running+maxBraked) {
		maps.DeleteFunc(p.groups, func(name string, group *brake) bool { return group.running == 0 && p.braked[name] == nil })
	}
	if p.groups[a.Group] == nil {
		p.groups[a.Group] = &brake{}
	}
	p.whole.start(a)
	p.groups[a.Group].start(a)
	if a.Retry {
		p.lastRetry = a.Started
	}
}

// End records how an attempt has ended. It must follow each Start.
func (p *Pacer) End(a Attempt, outcome Outcome, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	group := p.groups[a.Group]
	switch outcome {
	case Answered:
		// The pauses of a brief run of failures are short, and not worth a search of the store.
		p.recovered = p.recovered || (!p.downSince.IsZero() && now.Sub(p.downSince) >= time.Second)
		p.downSince = time.Time{}
		clear(p.failed)
		clear(p.unanswered)
		p.whole.succeed(a, now)
		group.succeed(a, now)
	case Throttled:
		// A group that gets nothing but throttling has met its own quota, and soon stops counting.
		maps.DeleteFunc(p.throttled, func(_ string, began time.Time) bool { return now.Sub(began) > calm })
		if began := group.throttle(now); began && len(p.throttled) < several {
			p.throttled[a.Group] = now
		} else if began {
			p.whole.throttle(now)
		}
	case Unanswered:
		if group.halve(a, now); len(p.unanswered) < several {
			p.unanswered[a.Group] = true
		} else {
			p.whole.halve(a, now)
		}
	}
	if outcome >= Failed && p.downSince.IsZero() {
		if p.failed[a.Seq] = true; len(p.failed) >= downAfter {
			p.downSince = now
		}
	}

	p.whole.end(a, now)
	group.end(a, now)
	if group.engaged(now) && len(p.braked) < maxBraked {
		p.braked[a.Group] = group
	}
}

// Allow returns what may start now. Unless it is zero, again is how soon an allowance
// of zero will rise without any attempt ending.
func (p *Pacer) Allow(now time.Time) (first, retries Allowance, again time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	soonest := func(wait time.Duration) {
		if wait > 0 && (again == 0 || wait < again) {
			again = wait
		}
	}
	first.Starts, retries.Starts, again = p.whole.room(now)
	if wait := p.lastRetry.Add(time.Second).Sub(now); !p.downSince.IsZero() && wait > 0 {
		retries.Starts = 0
		soonest(wait)
	} else if !p.downSince.IsZero() {
		retries.Starts = min(retries.Starts, 1)
	}
	maps.DeleteFunc(p.braked, func(_ string, group *brake) bool { return !group.engaged(now) })
	if len(p.braked) > 0 {
		first.Groups, retries.Groups = map[string]int{}, map[string]int{}
	}
	for name, group := range p.braked {
		var wait time.Duration
		first.Groups[name], retries.Groups[name], wait = group.room(now)
		soonest(wait)
	}
	return first, retries, again
}

// Down reports whether the backend is failing everything.
func (p *Pacer) Down() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.downSince.IsZero()
}

// Recovered reports, once, that the backend has answered after failing everything.
func (p *Pacer) Recovered() (recovered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	recovered, p.recovered = p.recovered, false
	return recovered
}

// Slows reports whether a group's calls may be held back.
func (p *Pacer) Slows(group string, retry bool, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return (retry && !p.downSince.IsZero()) || p.whole.engaged(now) || (p.braked[group] != nil && p.braked[group].engaged(now))
}

// Active reports whether any calls may be held back.
func (p *Pacer) Active(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	active := !p.downSince.IsZero() || p.whole.engaged(now)
	for _, group := range p.braked {
		active = active || group.engaged(now)
	}
	return active
}
