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

// ringAlarms updates the calls whose alarm is due: those that start, expire, end a pause
// or stall because time has passed. Until then a call costs only its row in the store.
func (q *Queue) ringAlarms(ctx context.Context) error {
	for last := q.store.Now(); q.Failure() == nil; {
		now := q.store.Now()
		if more, err := q.ring(ctx, 0, now); err != nil || !more {
			return err
		}
		// There is a backlog of due alarms. Handle those that came due since the last round
		// now, so that they do not wait behind the whole backlog.
		if _, err := q.ring(ctx, last, now); err != nil {
			return err
		}
		last = now
	}
	return nil
}

// ring handles the earliest alarms between two times, and reports whether there may be more.
func (q *Queue) ring(ctx context.Context, after, now call.Time) (more bool, _ error) {
	seqs, err := q.store.Alarms(ctx, after, now, maxBatch)
	if err != nil {
		return false, err
	}
	return len(seqs) == maxBatch, q.editEach(ctx, seqs, q.alarm)
}

// alarm returns the edit for a call whose alarm is due. If the call awaits an overdue answer,
// the edit ends its attempt. Any other call only needs to be stored again, since the planner
// applies start and expiry times to every call that it edits.
func (q *Queue) alarm(rung *call.Call) *request {
	if rung.State != call.Awaiting {
		return newEdit(rung, func(c *call.Call, _ call.Time) (*call.Call, error) {
			if c.Revision != rung.Revision {
				return c, nil // This plan or another replica has stored it again.
			}
			return c.Refiled(), nil
		})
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
