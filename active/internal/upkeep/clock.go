package upkeep

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// clockSlack is the largest step back of the store's clock that is simply waited out.
const clockSlack = time.Second

// Clock notices when the store's clock steps back. Times that were stored before the
// step then lie in the future, and calls would wait for them, so it repairs those.
type Clock struct {
	store    store.Store
	inbox    *commit.Inbox
	log      *slog.Logger
	maxPause time.Duration

	// stepped is the moment of the last step. It starts as the moment that the Clock
	// was made, since the store's may have stepped while no server ran.
	stepped atomic.Pointer[time.Time]

	// These belong to Observe.
	expected call.Time // The last commit's time, so a lower bound on the store's clock at the local time in read.
	read     time.Time
	ahead    bool

	// repairedUntil belongs to the job. The steps before this moment need no more repair.
	repairedUntil time.Time
}

// NewClock takes the longest pause before a retry.
func NewClock(s store.Store, inbox *commit.Inbox, log *slog.Logger, maxPause time.Duration) *Clock {
	c := &Clock{store: s, inbox: inbox, log: log, maxPause: maxPause}
	c.stepped.Store(new(time.Now()))
	return c
}

// Observe checks the time of a commit that has just ended for a step back.
func (c *Clock) Observe(planned *plan.Plan, began time.Time) {
	// The store's clock should have advanced at least as far as the local monotonic clock has.
	if back := c.expected.Add(began.Sub(c.read)).Sub(planned.Now); c.expected != 0 && back > clockSlack {
		c.log.Warn("the store's clock has stepped back", "by", back.Round(time.Second))
		c.stepped.Store(&began)
	}
	c.expected, c.read = planned.Now, time.Now()

	ahead := planned.Sequence.Ahead(planned.Now)
	if ahead && !c.ahead {
		c.log.Warn("sequence numbers are ahead of the clock; a list's filter by time takes the calls accepted until it catches up for later ones",
			"by", planned.Sequence.Last.Sub(planned.Now).Round(time.Second))
	}
	c.ahead = ahead
}

// Age returns how long ago a stored time was. A time in the future was stored before
// the clock last stepped back, so the time since that step is returned as a lower bound.
func (c *Clock) Age(of call.Time) time.Duration {
	age := c.store.Now().Sub(of)
	if age < -clockSlack {
		return time.Since(*c.stepped.Load())
	}
	return max(age, 0)
}

// Job repairs due times at start-up and after each step.
func (c *Clock) Job() Job { return Job{Name: "clock", Pass: Whole(c.repair), Interval: wake.Tick} }

// repair makes due now the calls whose due time is ahead only because the clock stepped back. It does
// so twice for each step, since another replica may have read the clock before it, and commit later.
func (c *Clock) repair(ctx context.Context) error {
	began, first := time.Now(), *c.stepped.Load()
	second := first.Add(store.Timeout)
	if c.repairedUntil.After(second) || (c.repairedUntil.After(first) && !began.After(second)) {
		return nil
	}
	now := c.store.Now().Add(clockSlack)
	seqs, err := c.store.Search(ctx, store.DueAfter{Queued: now, Retrying: now.Add(c.maxPause)})
	if err != nil {
		return err
	}
	var repaired atomic.Int64
	err = c.inbox.EditEach(ctx, seqs, func(seq int64) *commit.Request {
		r := commit.Edit(call.Name{Seq: seq}, repairDueTime)
		r.Done = func(answer plan.Answer) {
			if answer.Changed {
				repaired.Add(1)
			}
		}
		return r
	})
	if repaired.Load() > 0 {
		c.log.Warn("calls were stored with times that are ahead of the clock, and are due now", "calls", repaired.Load())
	}
	if err == nil {
		c.repairedUntil = began.Add(time.Nanosecond)
	}
	return err
}

// repairDueTime changes a call that has a time which should be past and is not: the
// due time of a queued call, or the end of a retrying call's last attempt.
func repairDueTime(c *call.Call, now call.Time) (*call.Call, error) {
	if c.Due <= now || (c.State == call.Retrying && call.At(c.Attempt(c.Attempts).GetEndTime().AsTime()) <= now) {
		return c, nil
	}
	return c.Retried(now), nil
}
