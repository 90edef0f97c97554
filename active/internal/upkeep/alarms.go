package upkeep

import (
	"context"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// Alarms updates the calls that start, expire, end a pause or stall because time has
// passed. Until then a call costs only its row in the store.
type Alarms struct {
	store store.Store
	inbox *commit.Inbox
	edit  func(seq int64) *commit.Request
	due   wake.Signal
	// behindSince is the time of the last pass if that left a backlog, and otherwise zero.
	behindSince call.Time
}

// NewAlarms takes the function that returns the edit for a call whose alarm is due.
func NewAlarms(s store.Store, inbox *commit.Inbox, edit func(seq int64) *commit.Request) *Alarms {
	return &Alarms{store: s, inbox: inbox, edit: edit, due: wake.NewSignal()}
}

// Job looks for alarms on every tick.
func (a *Alarms) Job() Job {
	return Job{Name: "alarms", Pass: a.pass, Interval: wake.Tick, Wake: a.due.Raised}
}

func (a *Alarms) pass(ctx context.Context) (more bool, err error) {
	now := a.store.Now()
	if a.behindSince != 0 { // What has come due since then need not wait for the whole backlog.
		if _, err := a.fire(ctx, a.behindSince, now); err != nil {
			return false, err
		}
	}
	a.behindSince = 0
	if more, err = a.fire(ctx, 0, now); more {
		a.behindSince = now
	}
	return more, err
}

// fire handles the earliest alarms between two times, and reports whether there may be more.
func (a *Alarms) fire(ctx context.Context, after, now call.Time) (more bool, _ error) {
	seqs, err := a.store.Search(ctx, store.Alarms{After: after, Now: now, Limit: store.MaxCalls})
	if err != nil {
		return false, err
	}
	return len(seqs) >= store.MaxCalls, a.inbox.EditEach(ctx, seqs, a.edit)
}

// Observe sets a timer for each short pause that a commit has begun. Waiting for the next tick would distort it.
func (a *Alarms) Observe(planned *plan.Plan) {
	for _, update := range planned.Updates {
		if c := update.New; c.Resting(planned.Now) && c.Due != update.Old.Due && c.Due.Sub(planned.Now) < 10*wake.Tick {
			time.AfterFunc(c.Due.Sub(a.store.Now())+time.Millisecond, a.due.Raise)
		}
	}
}
