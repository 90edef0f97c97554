package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// Submit stores new calls in their order, and returns once the commits are durable.
// If a call repeats a once call, its answer holds that one, and Changed is false.
// Once a call has found the queue full, so do the later ones of its group.
func (q *Queue) Submit(ctx context.Context, calls ...*call.Call) []plan.Answer {
	q.arrivals.Add(1)
	trace, series := traceOf(ctx), seriesOf(calls)
	answers, unanswered := make([]plan.Answer, len(calls)), make([]int, len(calls))
	for i, c := range calls {
		c.Trace, unanswered[i] = trace, i
	}
	for pause := time.Duration(0); ; {
		arrivals := make([]*request, len(unanswered))
		for i, place := range unanswered {
			arrivals[i] = newArrival(calls[place])
			arrivals[i].series = series[plan.GroupOf(calls[place])]
		}
		for i, answer := range q.askEach(ctx, arrivals) {
			answers[unanswered[i]] = answer
		}
		unanswered = slices.DeleteFunc(unanswered, func(place int) bool { return !errors.Is(answers[place].Err, plan.ErrBusy) })
		if len(unanswered) == 0 {
			return answers
		}
		// Every arrival has been answered, so the committer no longer uses the series.
		for _, s := range series {
			if s != nil && errors.Is(s.Obstacle, plan.ErrBusy) {
				s.Obstacle = nil
			}
		}
		pause = nextBusyPause(pause)
		rest(ctx, pause)
	}
}

// seriesOf returns a series for each group that has more than one of the calls, and nil for the others.
func seriesOf(calls []*call.Call) map[plan.Group]*plan.Series {
	if len(calls) == 1 {
		return nil
	}
	series := map[plan.Group]*plan.Series{}
	for _, c := range calls {
		if _, seen := series[plan.GroupOf(c)]; seen {
			series[plan.GroupOf(c)] = &plan.Series{}
		} else {
			series[plan.GroupOf(c)] = nil
		}
	}
	return series
}

// Edit applies a transition to the stored revision of a call, and returns the
// result once it is durable. That holds even if the transition changes nothing.
// If it does change the call, an action that is not nil goes into the audit trail.
func (q *Queue) Edit(ctx context.Context, c *call.Call, transition call.Transition, action *call.Action) (*call.Call, error) {
	ask := func(transition call.Transition) plan.Answer {
		r := newEdit(c, transition)
		r.Action = action
		return q.askEach(ctx, []*request{r})[0]
	}
	answer := ask(q.onceUpgraded(transition))
	if errors.Is(answer.Err, errNotUpgraded) {
		if answer.Err = q.Upgrade(ctx); answer.Err == nil {
			answer = ask(transition)
		}
	}
	return answer.Call, answer.Err
}

// askEach makes requests side by side, and waits for their answers. A caller that leaves
// takes its requests along, so that a store that hangs holds on to no abandoned calls.
func (q *Queue) askEach(ctx context.Context, requests []*request) []plan.Answer {
	if len(requests) == 0 {
		return nil
	}
	// Until answered is closed, the answers and their count belong to the committer.
	answers, missing, answered := make([]plan.Answer, len(requests)), len(requests), make(chan struct{})
	for i, r := range requests {
		done := r.done
		r.gone, r.done = ctx.Done(), func(answer plan.Answer) {
			done(answer)
			answers[i] = answer
			if missing--; missing == 0 {
				close(answered)
			}
		}
	}
	q.inbox.add(requests...)
	err := ErrClosed
	select {
	case <-answered:
		return answers
	case <-ctx.Done():
		q.inbox.withdraw(requests...)
		err = ctx.Err()
	case <-q.closed:
	}
	return slices.Repeat([]plan.Answer{{Err: err}}, len(requests))
}

// askAll is askEach for a job. It returns the error of the first request that the store did not take.
func (q *Queue) askAll(ctx context.Context, requests []*request) error {
	for _, answer := range q.askEach(ctx, requests) {
		if answer.Call == nil && !errors.Is(answer.Err, call.ErrNotFound) {
			return answer.Err
		}
	}
	return nil
}
