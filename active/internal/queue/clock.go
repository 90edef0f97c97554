package queue

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// clockSlack is the largest step back of the store's clock that is simply waited out.
const clockSlack = time.Second

// clockWatch notices when the store's clock steps back. Times that were stored
// before the step then lie in the future, and calls would wait for them.
type clockWatch struct {
	log *slog.Logger
	// stepped is the moment of the last step. It starts as the moment that the queue
	// was made, since the clock may have stepped while no server ran.
	stepped atomic.Pointer[time.Time]
	// unmended is raised at each step, to have the stored due times corrected.
	unmended signal

	// Only the committer uses these.
	expected call.Time // The last commit's time, so a lower bound on the store's clock at the local time in read.
	read     time.Time
	ahead    bool
}

func newClockWatch(log *slog.Logger) *clockWatch {
	w := &clockWatch{log: log, unmended: make(signal, 1)}
	w.stepped.Store(new(time.Now()))
	return w
}

// observe checks the time of a commit that has just ended for a step back.
func (w *clockWatch) observe(planned *plan.Plan, began time.Time) {
	// The store's clock should have advanced at least as far as the local monotonic clock has.
	if back := w.expected.Add(began.Sub(w.read)).Sub(planned.Now); w.expected != 0 && back > clockSlack {
		w.log.Warn("the store's clock has stepped back", "by", back.Round(time.Second))
		w.stepped.Store(&began)
		w.unmended.raise()
	}
	w.expected, w.read = planned.Now, time.Now()

	ahead := planned.Sequence.Ahead(planned.Now)
	if ahead && !w.ahead {
		w.log.Warn("sequence numbers are ahead of the clock; a list's filter by time takes the calls accepted until it catches up for later ones",
			"by", planned.Sequence.Last.Sub(planned.Now).Round(time.Second))
	}
	w.ahead = ahead
}

// age returns how long ago a stored time was. A time in the future was stored before
// the clock last stepped back, so the time since that step is returned as a lower bound.
func (w *clockWatch) age(of, now call.Time) time.Duration {
	if of.Sub(now) > clockSlack {
		return time.Since(*w.stepped.Load())
	}
	return max(now.Sub(of), 0)
}

// keepMendingDueTimes runs mendDueTimes at start-up and after each step of the clock.
func (q *Queue) keepMendingDueTimes(ctx context.Context) {
	mend := func() {
		for err := q.mendDueTimes(ctx); err != nil && rest(ctx, time.Second); err = q.mendDueTimes(ctx) {
			q.warn(ctx, "could not look for calls that a step of the clock holds up", err)
		}
	}
	for mend(); ctx.Err() == nil; {
		select {
		case <-q.clock.unmended:
			// Mend twice: another replica may have read the clock before the step, and commit after the first pass.
			if mend(); rest(ctx, storeTimeout) {
				mend()
			}
		case <-ctx.Done():
		}
	}
}

// mendDueTimes finds calls whose due time is ahead only because the clock stepped back, and makes them due now.
func (q *Queue) mendDueTimes(ctx context.Context) error {
	now := q.store.Now().Add(clockSlack)
	seqs, err := q.store.DueAfter(ctx, now, now.Add(q.config.Backoff.Max))
	if err != nil {
		return err
	}
	mended := 0
	err = q.editEach(ctx, seqs, func(c *call.Call) *request {
		if !heldUp(c, now) {
			return nil
		}
		mended++
		return newEdit(c, mendDueTime)
	})
	if err == nil && mended > 0 {
		q.config.Logger.Warn("calls were stored with times that are ahead of the clock, and are due now", "calls", mended)
	}
	return err
}

// heldUp reports whether a call has a time that should be past and is not: the due
// time of a queued call, or the end of a retrying call's last attempt.
func heldUp(c *call.Call, now call.Time) bool {
	if c.State == call.Retrying {
		return c.Due > now && call.At(c.Attempt(c.Attempts).GetEndTime().AsTime()) > now
	}
	return c.Due > now
}

func mendDueTime(c *call.Call, now call.Time) (*call.Call, error) {
	if !heldUp(c, now) {
		return c, nil
	}
	return c.Retried(now), nil
}
