package pace

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// burst bounds the starts that a pace saves up while idle, as a time's worth at its rate.
const burst = 50 * time.Millisecond

// A pace is the rate at which a set of calls may start. It follows the outcomes of their recent attempts.
type pace struct {
	healthy, failing recent
	streak           int // Failures since the last healthy answer.
	// lastTrouble is when a call was throttled, or most were failing.
	lastTrouble time.Time
	starts      *rate.Limiter
}

func (p *pace) begin(now time.Time) { p.lastTrouble, p.starts = now, rate.NewLimiter(1, 1) }

func (p *pace) succeed(now time.Time) {
	p.streak = 0
	p.healthy.add(now)
}

// fail records a failure. It reports trouble if the attempt was throttled, or most attempts are failing.
func (p *pace) fail(throttled bool, now time.Time) (trouble bool) {
	p.streak++
	p.failing.add(now)
	if trouble = throttled || p.excess(now) > 0; trouble {
		p.lastTrouble = now
	}
	return trouble
}

// excess is how many more attempts a second fail than get a healthy answer.
func (p *pace) excess(now time.Time) float64 {
	return max(p.failing.perSecond(now)-p.healthy.perSecond(now), 0)
}

// room returns how many attempts may start now. The rate per second is probes, which
// test whether the backend is back, plus a multiple of the recent rate of healthy answers.
//
// Just after trouble the multiple is 1.2, so a backend with a quota turns away one request
// in six. The multiple rises, slowly at first, while there is no trouble. Each failure in a
// row takes a tenth off it, so the rate soon drops when a fast backend dies.
func (p *pace) room(probes float64, now time.Time) int {
	multiple := min(1.2+0.2*math.Pow(now.Sub(p.lastTrouble).Seconds(), 3), 5)
	perSecond := probes + multiple*p.healthy.perSecond(now)*math.Pow(0.9, float64(p.streak))
	p.starts.SetLimitAt(now, rate.Limit(perSecond))
	p.starts.SetBurstAt(now, 1+int(perSecond*burst.Seconds()))
	return max(int(p.starts.TokensAt(now)), 0)
}

func (p *pace) take(starts int, now time.Time) { p.starts.ReserveN(now, min(starts, p.starts.Burst())) }

// wait returns how soon an attempt may start, or zero if one may now.
func (p *pace) wait(now time.Time) time.Duration {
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
