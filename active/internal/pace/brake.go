package pace

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	// calm is how long throttling is remembered, and how long a window is while nothing runs.
	calm = 5 * time.Second
	// growth is what a success adds to a window. A timeout shows only long after the window
	// has become too wide, so it must grow slowly enough not to be far too wide by then.
	growth = 0.25
	// crowd is the fewest attempts in flight that may be why one of them goes unanswered.
	crowd = 4
)

// A brake restricts the attempts of one group, or of the whole backend.
type brake struct {
	running, retrying int // The second counts those of the first that are retries.
	idleSince         time.Time

	// successes counts them as they fade away over about a second, as of lastSuccess.
	successes   float64
	lastSuccess time.Time

	throttled time.Time // When an attempt last was.
	starts    *rate.Limiter

	// window is the most attempts in flight, or zero for any number. It ends once it is back at fullWindow.
	window, fullWindow float64
	// judged is the time up to which attempts say nothing new by going unanswered. Either
	// the window has been halved since they started, or a later attempt has got through.
	judged time.Time
}

func (b *brake) start(a Attempt) {
	now := a.Started
	if a.Retry {
		b.retrying++
	}
	if b.running == 0 && now.Sub(b.idleSince) > calm {
		b.window = 0
	}
	if b.running++; b.isThrottled(now) {
		b.starts.ReserveN(now, 1)
	}
}

func (b *brake) end(a Attempt, now time.Time) {
	if b.running, b.idleSince = b.running-1, now; a.Retry {
		b.retrying--
	}
}

func (b *brake) succeed(a Attempt, now time.Time) {
	b.successes, b.lastSuccess = b.perSecond(now)+1, now
	if a.Started.After(b.judged) {
		b.judged = a.Started
	}
	if b.window > 0 {
		b.window += growth
	}
	if b.window > b.fullWindow {
		b.window = 0
	}
}

func (b *brake) perSecond(now time.Time) float64 {
	return b.successes * math.Exp(-now.Sub(b.lastSuccess).Seconds())
}

// throttle reports whether this is the first time since a success.
func (b *brake) throttle(now time.Time) (first bool) {
	first = !b.lastSuccess.Before(b.throttled)
	if b.throttled = now; b.starts == nil {
		b.starts = rate.NewLimiter(1, 1)
	}
	return first
}

func (b *brake) halve(a Attempt, now time.Time) {
	if a.Started.Before(b.judged) || (b.window == 0 && b.running < crowd) {
		return
	}
	inFlight := float64(b.running)
	if b.window == 0 {
		b.window, b.fullWindow = inFlight, 2*inFlight
	}
	b.window, b.judged = max(min(b.window, inFlight)/2, 1), now
}

func (b *brake) isThrottled(now time.Time) bool { return now.Sub(b.throttled) < calm }

func (b *brake) hasWindow(now time.Time) bool {
	return b.window > 0 && (b.running > 0 || now.Sub(b.idleSince) <= calm)
}

func (b *brake) engaged(now time.Time) bool { return b.isThrottled(now) || b.hasWindow(now) }

// room returns how many first attempts and retries may start now, and if the rate allows none, how soon it will.
func (b *brake) room(now time.Time) (first, retries int, wait time.Duration) {
	first, retries = math.MaxInt, math.MaxInt
	if b.hasWindow(now) {
		// Retries leave first attempts their room, or calls that always hang could fill it.
		retries = max(int(b.window)-b.running, 0)
		first = max(int(b.window)-b.running+b.retrying, 0)
	}
	if !b.isThrottled(now) {
		return first, retries, 0
	}
	// Just after throttling, a backend with a quota turns away one request in six.
	// The rate then rises, slowly at first, to find out whether the quota has.
	quiet := now.Sub(b.throttled).Seconds()
	perSecond := max((1.2+0.2*quiet*quiet*quiet)*b.perSecond(now), 1)
	b.starts.SetLimitAt(now, rate.Limit(perSecond))
	b.starts.SetBurstAt(now, 1+int(perSecond/20))
	tokens := b.starts.TokensAt(now)
	if tokens < 1 {
		return 0, 0, time.Duration((1-tokens)/perSecond*float64(time.Second)) + time.Millisecond
	}
	return min(first, int(tokens)), min(retries, int(tokens)), 0
}
