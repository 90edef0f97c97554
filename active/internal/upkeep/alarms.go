package upkeep

import (
	"context"
	"time"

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
}

// NewAlarms takes the function that returns the edit for a call whose alarm is due.
func NewAlarms(s store.Store, inbox *commit.Inbox, edit func(seq int64) *commit.Request) *Alarms {
	return &Alarms{s, inbox, edit, wake.NewSignal()}
}

// Job looks for alarms on every tick.
func (a *Alarms) Job() Job {
	return Job{Name: "alarms", Pass: a.fire, Interval: wake.Tick, Wake: a.due.Raised}
}

func (a *Alarms) fire(ctx context.Context) (more bool, _ error) {
	seqs, err := a.store.Search(ctx, store.Alarms{Now: a.store.Now(), Limit: store.MaxCalls})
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
