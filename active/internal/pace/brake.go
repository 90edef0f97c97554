package pace

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	// hold is how long a brake stays engaged. It is then released, since only full
	// speed shows whether the throttling was a quota, and whether that still holds.
	hold = 10 * time.Second
	// overshoot is the starts for each success, so a backend with a quota turns away one request in six.
	overshoot = 1.2
)

// A brake restricts the starts of one group, or of the whole backend.
type brake struct {
	// successes counts them as they fade away over about a second, as of lastSuccess.
	successes   float64
	lastSuccess time.Time

	run    int // The attempts that were throttled in a row.
	until  time.Time
	starts *rate.Limiter
}

func (b *brake) engaged(now time.Time) bool { return now.Before(b.until) }

// start never runs up a debt. A whole claim may be under way when the
// brake engages, and paying for that at one a second would stop the backend.
func (b *brake) start(now time.Time) {
	if b.engaged(now) {
		b.starts.AllowN(now, 1)
	}
}

func (b *brake) succeed(now time.Time) {
	b.successes, b.lastSuccess, b.run = b.perSecond(now)+1, now, 0
}

func (b *brake) perSecond(now time.Time) float64 {
	return b.successes * math.Exp(-now.Sub(b.lastSuccess).Seconds())
}

// throttle engages the brake after a long run. Throttling here and there is no quota,
// and slowing down would not make it rarer.
func (b *brake) throttle(now time.Time) {
	b.run++
	if b.run >= longRun {
		b.run, b.until, b.starts = 0, now.Add(hold), rate.NewLimiter(1, 1)
	}
}

// room returns how many attempts may start now, and if that is none, how soon one may.
func (b *brake) room(now time.Time) (room int, wait time.Duration) {
	if !b.engaged(now) {
		return math.MaxInt, 0
	}
	perSecond := max(overshoot*b.perSecond(now), 1)
	b.starts.SetLimitAt(now, rate.Limit(perSecond))
	b.starts.SetBurstAt(now, 1+int(perSecond/20))
	tokens := b.starts.TokensAt(now)
	if tokens < 1 {
		return 0, time.Duration((1-tokens)/perSecond*float64(time.Second)) + time.Millisecond
	}
	return int(tokens), 0
}
