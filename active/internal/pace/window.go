package pace

import (
	"math"
	"time"
)

// A window restricts the attempts in flight, for a backend that queues them until they time out.
type window struct {
	size, ceiling float64
	cut, until    time.Time
	timeout       time.Duration // How long the attempt ran that led to the last cut.
	latest        Attempt       // The one that succeeded last.
	timeouts      int           // Those since then.
}

func (w *window) engaged(now time.Time) bool { return now.Before(w.until) }

// succeed doubles the window in each round while answers are quick, and otherwise adds one.
func (w *window) succeed(a Attempt, now time.Time) {
	w.latest, w.timeouts = a, 0
	if !w.engaged(now) {
		return
	}
	if a.Took < w.timeout/4 {
		w.size++
	} else {
		w.size += 1 / w.size
	}
	if w.size >= w.ceiling {
		w.until = now
	}
}

// overtook reports whether a later attempt was answered far sooner. Then a was stuck in no queue, and hung by itself.
func (w *window) overtook(a Attempt) bool {
	return !w.latest.Started.Before(a.Started) && w.latest.Took < a.Took/2
}

// timeOut cuts the window to a quarter, once for all the attempts that were in flight together. Only a crowd engages it.
// It lapses some time after its last cut, since timeouts that go on even one at a time are not caused by load.
func (w *window) timeOut(a Attempt, inFlight int, now time.Time) {
	w.timeouts++
	switch engaged := w.engaged(now); {
	case w.overtook(a):
		return
	case !engaged && inFlight >= several:
		w.size, w.ceiling = float64(inFlight), float64(inFlight)
	case !engaged || a.Started.Before(w.cut) || w.size < 2:
		return
	}
	w.size, w.timeout, w.cut, w.until = max(w.size/4, 1), a.Took, now, now.Add(longRun*a.Took)
}

// room always lets one first attempt be in flight, so that retries which hang cannot shut new calls out.
func (w *window) room(inFlight Load, now time.Time) Load {
	if !w.engaged(now) {
		return Load{math.MaxInt, math.MaxInt}
	}
	room := max(int(w.size)-inFlight.All, 0)
	if inFlight.All == inFlight.Retries {
		return Load{max(room, 1), room}
	}
	return Load{room, room}
}
