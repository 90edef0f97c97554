package queue

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func (q *Queue) keepRingingAlarms(ctx context.Context) {
	for {
		select {
		case <-q.alarmDue:
		case <-time.After(tick):
		case <-ctx.Done():
			return
		}
		q.warn(ctx, "could not look for calls whose time has come", q.ringAlarms(ctx))
	}
}

// ringAlarms moves on the calls that have changed by time alone. Until then they
// cost nothing but their rows.
func (q *Queue) ringAlarms(ctx context.Context) error {
	for q.Failure() == nil {
		seqs, err := q.store.Alarms(ctx, q.store.Now(), maxBatch)
		if err == nil {
			err = q.editEach(ctx, seqs, q.alarm)
		}
		if err != nil || len(seqs) < maxBatch {
			return err
		}
	}
	return nil
}

// alarm ends the attempt of a call whose answer is overdue. Any other call needs
// only to be stored again, since the planner applies start and expiry times to each.
func (q *Queue) alarm(rung *call.Call) *request {
	if rung.State != call.Awaiting {
		return newEdit(rung, func(c *call.Call, _ call.Time) (*call.Call, error) { return c.Refiled(), nil })
	}
	end := q.failed(rung, activev1.Outcome_OUTCOME_STALLED, codes.DeadlineExceeded, fmt.Sprintf("no answer or heartbeat for %v", rung.Patience))
	r := newEdit(rung, func(c *call.Call, now call.Time) (*call.Call, error) {
		if c.State != call.Awaiting || c.Attempts != rung.Attempts || c.Alarm(now) > now {
			return c, nil
		}
		return c.Ended(end, now), nil
	})
	r.done = func(answer plan.Answer) {
		if answer.Changed {
			report(logger(q.config.Logger, rung, spanOf(rung)), end, false)
		}
	}
	return r
}
