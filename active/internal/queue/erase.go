package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// ErrUnfinished means that a call cannot be erased yet.
var ErrUnfinished = errors.New("the call has not finished")

// Erase erases a finished once call, and the calls that may hold copies of what it said.
func (q *Queue) Erase(ctx context.Context, c *call.Call, action call.Action) (*call.Call, error) {
	if !c.State.Final() {
		return nil, ErrUnfinished
	}
	answers, err := q.erase(ctx, []*call.Call{c}, action, func(c *call.Call) bool { return c.State.Final() })
	if err != nil {
		return nil, err
	}
	return answers[0].Call, answers[0].Err
}

// erase erases those of the once calls that are still ripe when they are stored.
//
// The related calls are erased both before and after. Before, so that a crash
// cannot leave copies of a call that looks erased. After, to catch those that were
// accepted in between, and may have read the call while it was whole.
func (q *Queue) erase(ctx context.Context, calls []*call.Call, action call.Action, ripe func(*call.Call) bool) ([]plan.Answer, error) {
	if err := q.Upgrade(ctx); err != nil {
		return nil, err
	}
	if err := q.eraseRelated(ctx, calls); err != nil {
		return nil, err
	}
	edits := make([]*request, len(calls))
	for i, c := range calls {
		edits[i] = newEdit(c, func(c *call.Call, _ call.Time) (*call.Call, error) {
			if !ripe(c) {
				return nil, ErrUnfinished
			}
			return q.erased(c), nil
		})
		edits[i].Action = &action
	}
	answers := q.askEach(ctx, edits)
	var erased []*call.Call
	for _, answer := range answers {
		if answer.Call == nil {
			return nil, answer.Err
		}
		if answer.Call.Erased {
			erased = append(erased, answer.Call)
		}
	}
	return answers, q.eraseRelated(ctx, erased)
}

// erased returns what stays of a call. Nothing stays of the request and the result
// of a method that this build lacks.
func (q *Queue) erased(c *call.Call) *call.Call {
	switch m := q.methods[c.Method]; {
	case c.Erased:
		return c
	case m == nil || m.Redact == nil:
		return c.ErasedTo(call.Remains{})
	default:
		return c.ErasedTo(m.Redact(c))
	}
}

// eraseRelated erases the other calls on the objects of some once calls, and the
// calls that deliver their events. The first kind is cancelled, and the second runs on.
func (q *Queue) eraseRelated(ctx context.Context, calls []*call.Call) error {
	keys, objects, seqs := make([]string, len(calls)), map[string]bool{}, map[int64]bool{}
	for i, c := range calls {
		keys[i], objects[c.Object()], seqs[c.Seq] = c.Key, true, true
	}
	related, err := q.store.WithKeys(ctx, keys)
	if err != nil || len(related) == 0 {
		return err
	}
	// A subscriber is known by its stored cursor, since this process may not have it.
	settings, err := q.store.Settings(ctx)
	if err != nil {
		return err
	}
	delivers := func(c *call.Call) bool {
		var delivery storedv1.Delivery
		return settings.Subscribers[c.Method] != "" && proto.Unmarshal(c.Request, &delivery) == nil && seqs[delivery.GetSeq()]
	}
	return q.editEach(ctx, related, func(c *call.Call) *request {
		return newEdit(c, func(c *call.Call, now call.Time) (*call.Call, error) {
			switch {
			case c.Erased:
				return c, nil
			case delivers(c):
				return c.ErasedTo(call.Remains{Request: c.Request}), nil
			case !objects[c.Object()]:
				return c, nil
			case c.State == call.Running:
				// Asking its handler to stop would not do, as it could still leave a result.
				return q.erased(c.Ended(call.End{Outcome: activev1.Outcome_OUTCOME_CANCELLED, Next: call.Cancelled}, now)), nil
			case !c.State.Final():
				return q.erased(c.Cancelled("", now)), nil
			default:
				return q.erased(c), nil
			}
		})
	})
}

const (
	// eraseLimit keeps each commit of the retention short, since other calls share it.
	eraseLimit = 128
	// eraseShare leaves the retention one in this many seconds, while new calls arrive.
	eraseShare = 10
)

// retention says when the calls of a once method are erased, and in whose name.
type retention struct {
	after  time.Duration
	action call.Action
}

// Retain has the calls of a registered once method erased some time after they have
// finished, unless their attempts ran out. It must come before Run.
func (q *Queue) Retain(method string, after time.Duration, action call.Action) {
	q.methods[method].retention = retention{after, action}
}

func (q *Queue) keepErasing(ctx context.Context, m *method) {
	// After an error the same calls are tried again. They may be erased already, and so
	// not be found again, while the calls related to them are not.
	var seqs []int64
	for pause := sweepEvery; rest(ctx, pause); {
		began, arrived := time.Now(), q.arrivals.Load()
		before := q.store.Now().Add(-m.retention.after)
		var err error
		if len(seqs) == 0 {
			seqs, err = q.store.Erasable(ctx, m.Name, before, eraseLimit)
		}
		if err == nil {
			err = q.eraseExpired(ctx, seqs, before, m.retention.action)
		}
		q.warn(ctx, "could not erase the calls that are past their retention", err)
		switch {
		case errors.Is(err, store.ErrOlderReplica):
			pause = 10 * sweepEvery
		case err != nil:
			pause = sweepEvery
		case len(seqs) < eraseLimit:
			pause, seqs = sweepEvery, nil
		default:
			pause, seqs = q.erasePause(ctx, time.Since(began), q.arrivals.Load() != arrived), nil
		}
	}
}

// erasePause returns how long the retention rests after a full pass, to leave the store to
// new calls. A replica cannot see whether others get any, so it takes for granted that they do.
func (q *Queue) erasePause(ctx context.Context, took time.Duration, callsArrived bool) time.Duration {
	replicas := 1
	if q.shared != nil {
		replicas, _ = q.shared.Owners(ctx) // The next pass reports an outage.
	}
	if replicas <= 1 && !callsArrived {
		return 0
	}
	return time.Duration(eraseShare*max(replicas, 1)-1) * took
}

// eraseExpired erases those of the calls that are settled, and finished before a time.
func (q *Queue) eraseExpired(ctx context.Context, seqs []int64, before call.Time, action call.Action) error {
	ripe := func(c *call.Call) bool { return c.State.Final() && c.State != call.Exhausted && c.Finished < before }
	for calls, err := range q.getAllToEdit(ctx, seqs) {
		// A call may have been reopened since it was found, and must then keep its related calls too.
		if calls = slices.DeleteFunc(calls, func(c *call.Call) bool { return !ripe(c) }); len(calls) > 0 {
			_, err = q.erase(ctx, calls, action, ripe)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
