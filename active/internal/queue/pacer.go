package queue

import (
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// paceAt is the score at which pacing starts. It is above a few hundred bad
	// orders in a row, and yet spares a dead backend all but a few hundred requests.
	paceAt = 320
	// throttleWeight makes a backend that throttles a quarter of the calls reach that score.
	throttleWeight = 3
	// remembered is how many failed calls the pacer knows again, at least.
	remembered = 4096

	// calm is how long after the last trouble pacing can end.
	calm = 3 * time.Second
	// burst is the longest time for which starts are saved up.
	burst = 50 * time.Millisecond
)

// A pacer slows one method down while its backend turns calls away.
//
// It keeps a score, which a call's first failure raises and each healthy answer
// lowers. So neither bad orders, however often they are retried, nor a small
// share of failures ever starts it.
type pacer struct {
	mu    sync.Mutex
	score int
	// failed holds the recent failures, the newer ones first.
	failed [2]map[failure]bool

	healthy, failing                       recent
	streak                                 int // Failures since the last healthy answer.
	lastHealthy, lastTrouble, lastThrottle time.Time

	since  time.Time     // When pacing started.
	starts *rate.Limiter // It is nil unless the method is paced.
}

type failure struct {
	seq       int64
	throttled bool
}

// succeed notes a healthy answer, which a rejection is too.
func (p *pacer) succeed(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.score, p.streak, p.lastHealthy = max(p.score-1, 0), 0, now
	p.healthy.add(now)
}

// fail notes a failure that will be retried, and reports whether it starts the pacing.
func (p *pacer) fail(f failure, now time.Time) (started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streak++
	p.failing.add(now)
	if f.throttled {
		p.lastThrottle = now
	}
	if f.throttled || p.failing.perSecond(now) > p.healthy.perSecond(now) {
		p.lastTrouble = now
	}
	if p.remember(f) {
		if p.score++; f.throttled {
			p.score += throttleWeight - 1
		}
	}
	if started = p.starts == nil && p.score >= paceAt; started {
		p.since, p.lastTrouble, p.starts = now, now, rate.NewLimiter(1, 1)
	}
	return started
}

// remember reports whether a failure is news.
func (p *pacer) remember(f failure) bool {
	if p.failed[0][f] || p.failed[1][f] {
		return false
	}
	if p.failed[0] == nil || len(p.failed[0]) == remembered {
		p.failed = [2]map[failure]bool{{}, p.failed[0]}
	}
	p.failed[0][f] = true
	return true
}

// end stops the pacing if the backend has recovered, and then returns how long it lasted.
func (p *pacer) end(now time.Time) (lasted time.Duration, ended bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starts == nil || !p.lastHealthy.After(p.lastTrouble) || now.Sub(p.lastTrouble) < calm {
		return 0, false
	}
	p.score, p.starts = 0, nil
	return now.Sub(p.since), true
}

func (p *pacer) active() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.starts != nil
}

// room returns how many attempts may start now, if the method is paced.
func (p *pacer) room(now time.Time) (room int, paced bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starts == nil {
		return 0, false
	}
	perSecond := p.pace(now)
	p.starts.SetLimitAt(now, rate.Limit(perSecond))
	p.starts.SetBurstAt(now, 1+int(perSecond*burst.Seconds()))
	return max(int(p.starts.TokensAt(now)), 0), true
}

// pace returns the starts a second: one, and a multiple of the recent healthy answers.
//
// Just after a throttle the multiple is 1.2, so the backend turns away one request in
// six. It rises, slowly at first, while none is throttled. Each failure in a row takes
// off a tenth, so a backend that was fast and is now dead is soon left alone.
func (p *pacer) pace(now time.Time) float64 {
	multiple := min(1.2+0.2*math.Pow(now.Sub(p.lastThrottle).Seconds(), 3), 5)
	return 1 + multiple*p.healthy.perSecond(now)*math.Pow(0.9, float64(p.streak))
}

// take notes that attempts have started. It returns how soon the next one may, or
// zero if it may at once.
func (p *pacer) take(starts int, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starts == nil {
		return 0
	}
	p.starts.ReserveN(now, min(starts, p.starts.Burst()))
	if lacking := 1 - p.starts.TokensAt(now); lacking > 0 {
		return time.Duration(lacking/float64(p.starts.Limit())*float64(time.Second)) + time.Millisecond
	}
	return 0
}

// recent measures how often something happens. Each event fades away over about a second.
type recent struct {
	sum float64
	at  time.Time
}

func (r *recent) add(now time.Time) { r.sum, r.at = r.perSecond(now)+1, now }

func (r *recent) perSecond(now time.Time) float64 {
	return r.sum * math.Exp(-max(now.Sub(r.at), 0).Seconds())
}
