// Package pace slows a method down while its backend turns calls away. Outcomes go in, and an allowance comes out.
package pace

import (
	"sync"
	"time"
)

const (
	// paceAt is the score at which pacing starts. It is high enough that a few hundred bad
	// calls in a row do not reach it, and low enough that a dead backend gets only a few hundred.
	paceAt = 320
	// throttleWeight is what a throttled call adds to the score. At 3, the score rises once
	// a backend throttles more than a quarter of the calls.
	throttleWeight = 3
	// remembered bounds the pacer's maps of failed calls and of their groups.
	remembered = 4096

	// doubtAt is how many first attempts of a group must fail in a row for it to be doubted.
	doubtAt = 16
	// maxDoubted is the most doubted groups that a claim skips. If more fail, the backend is at fault.
	maxDoubted = 64

	// calm is how long the backend must have been healthy for pacing to end.
	calm = 3 * time.Second
)

// A Pacer slows one method down while its backend turns calls away.
//
// It keeps a score, which a call's first failure raises and each healthy answer
// lowers. So a small share of failures never starts the pacing, and nor do a few
// hundred bad calls, however often they are retried.
//
// A larger number of bad calls does start it, but must not hold the good ones back. So
// the pacer keeps two paces. Retries, and the calls of groups that only fail, are
// "doubted", and their outcomes set one pace. All other calls are "trusted", and set the
// other. Any call may start at the doubted pace; only trusted calls may use the trusted one.
type Pacer struct {
	mu    sync.Mutex
	score int
	// failed holds the recent failures in two generations. When the first is full, it replaces the second.
	failed [2]map[failure]bool
	// streaks holds, by group, the first attempts that have failed in a row.
	streaks map[string]int

	doubted, trusted pace
	offered          *pace     // The pace from which the last allowance came.
	since            time.Time // When pacing started. It is zero unless the method is paced.
	wellSince        time.Time // The first healthy answer since the last trouble, or zero.
}

// A Try is what the pacer knows of an attempt.
type Try struct {
	Seq   int64
	Group string
	First bool
}

type failure struct {
	seq       int64
	throttled bool
}

// An Allowance is what a paced method may start.
type Allowance struct {
	Starts int
	// TrustedOnly excludes retries, and the calls of the doubted groups.
	TrustedOnly   bool
	DoubtedGroups []string
}

func (p *Pacer) paceOf(t Try) *pace {
	if t.First && p.streaks[t.Group] < doubtAt {
		return &p.trusted
	}
	return &p.doubted
}

// Succeed records a healthy answer. A rejection counts as one.
func (p *Pacer) Succeed(t Try, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.score = max(p.score-1, 0)
	delete(p.streaks, t.Group)
	p.paceOf(t).succeed(now)
	if p.wellSince.IsZero() {
		p.wellSince = now
	}
}

// Fail notes a failure that will be retried, and reports whether it starts the pacing.
func (p *Pacer) Fail(t Try, throttled bool, now time.Time) (started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paceOf(t).fail(throttled, now) {
		p.wellSince = time.Time{}
	}
	if t.First {
		if p.streaks == nil || len(p.streaks) == remembered {
			p.streaks = map[string]int{}
		}
		p.streaks[t.Group]++
	}
	if p.remember(failure{t.Seq, throttled}) {
		p.score++
		if throttled {
			p.score += throttleWeight - 1
		}
	}
	if started = p.since.IsZero() && p.score >= paceAt; started {
		p.since, p.wellSince = now, time.Time{}
		p.doubted.begin(now)
		p.trusted.begin(now)
	}
	return started
}

// remember records a failure, and reports whether it was not already recorded.
func (p *Pacer) remember(f failure) bool {
	if p.failed[0][f] || p.failed[1][f] {
		return false
	}
	if p.failed[0] == nil || len(p.failed[0]) == remembered {
		p.failed = [2]map[failure]bool{{}, p.failed[0]}
	}
	p.failed[0][f] = true
	return true
}

// End stops the pacing if the backend has recovered, and then returns how long it lasted.
func (p *Pacer) End(now time.Time) (lasted time.Duration, ended bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.since.IsZero() || p.wellSince.IsZero() || now.Sub(p.wellSince) < calm {
		return 0, false
	}
	lasted = now.Sub(p.since)
	// Forget the failures, so that the same calls can start the pacing again in a second outage.
	p.score, p.failed, p.streaks, p.since = 0, [2]map[failure]bool{}, nil, time.Time{}
	return lasted, true
}

// Active reports whether the method is paced.
func (p *Pacer) Active() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.since.IsZero()
}

// Allow returns what may start now, if the method is paced.
func (p *Pacer) Allow(now time.Time) (_ Allowance, paced bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.offered = nil; p.since.IsZero() {
		return Allowance{}, false
	}
	// One probe a second is enough in all, so the doubted pace nearly stops probing while trusted calls fail too.
	forDoubted := p.doubted.room(max(1-p.trusted.excess(now), 0.05), now)
	forTrusted := p.trusted.room(1, now)
	if p.offered = &p.doubted; forDoubted > 0 {
		return Allowance{Starts: forDoubted}, true
	}
	p.offered = &p.trusted
	a := Allowance{Starts: forTrusted, TrustedOnly: true}
	for group, streak := range p.streaks {
		if streak >= doubtAt && len(a.DoubtedGroups) < maxDoubted {
			a.DoubtedGroups = append(a.DoubtedGroups, group)
		}
	}
	return a, true
}

// Take records the attempts that started under the last allowance. It returns how
// soon to ask for another allowance, or zero if this one was not used up.
func (p *Pacer) Take(starts int, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.offered == nil {
		return 0
	}
	p.offered.take(starts, now)
	doubted, trusted := p.doubted.wait(now), p.trusted.wait(now)
	if p.offered == &p.trusted && trusted == 0 {
		return doubted // No trusted call waits.
	}
	return min(doubted, max(trusted, time.Millisecond))
}
