package commit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// ErrClosed is the answer once the committer has stopped.
var ErrClosed = errors.New("the runtime has shut down")

// Submissions counts the callers of Submit.
func (in *Inbox) Submissions() int64 { return in.submissions.Load() }

// Submit stores new calls in their order, and returns once the commits are durable.
// If a call repeats a once call, its answer holds that one, and Changed is false.
// Once a call has found the queue full, so do the later ones of its group.
func (in *Inbox) Submit(ctx context.Context, calls ...*call.Call) []plan.Answer {
	in.submissions.Add(1)
	series := seriesOf(calls)
	answers, unanswered := make([]plan.Answer, len(calls)), make([]int, len(calls))
	for i := range calls {
		unanswered[i] = i
	}
	for pause := time.Duration(0); ; {
		arrivals := make([]*Request, len(unanswered))
		for i, place := range unanswered {
			arrivals[i] = Arrive(calls[place])
			arrivals[i].series = series[plan.GroupOf(calls[place])]
		}
		for i, answer := range in.Ask(ctx, arrivals...) {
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
		wake.Sleep(ctx, pause)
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

// Ask makes requests side by side, and waits for their answers.
func (in *Inbox) Ask(ctx context.Context, requests ...*Request) []plan.Answer {
	answers := make([]plan.Answer, len(requests))
	if err := in.await(ctx, requests, func(i int, answer plan.Answer) { answers[i] = answer }); err != nil {
		return slices.Repeat([]plan.Answer{{Err: err}}, len(requests))
	}
	return answers
}

// AskAll is Ask for a job. It keeps none of the calls, which may be large, and
// returns the error of the first request that the store did not take.
func (in *Inbox) AskAll(ctx context.Context, requests []*Request) error {
	failures := make([]error, len(requests))
	err := in.await(ctx, requests, func(i int, answer plan.Answer) {
		if answer.Call == nil && !errors.Is(answer.Err, call.ErrNotFound) {
			failures[i] = answer.Err
		}
	})
	if err != nil {
		return err
	}
	return cmp.Or(failures...)
}

// await has the committer pass each answer to keep. After an error it may still do so. A caller
// that leaves takes its requests along, so that a store that hangs holds on to no abandoned calls.
func (in *Inbox) await(ctx context.Context, requests []*Request, keep func(int, plan.Answer)) error {
	if len(requests) == 0 {
		return nil
	}
	missing, answered := len(requests), make(chan struct{})
	for i, r := range requests {
		done := r.Done
		r.gone, r.Done = ctx.Done(), func(answer plan.Answer) {
			if done != nil {
				done(answer)
			}
			keep(i, answer)
			if missing--; missing == 0 {
				close(answered)
			}
		}
	}
	in.Add(requests...)
	select {
	case <-answered:
		return nil
	case <-ctx.Done():
		in.dropAbandoned(ctx.Done())
		return ctx.Err()
	case <-in.closed:
		return ErrClosed
	}
}

// EditEach is AskAll for an edit of each of some calls. It hands in one batch at a time,
// so that other requests need not wait for all of them.
func (in *Inbox) EditEach(ctx context.Context, seqs []int64, edit func(seq int64) *Request) error {
	for some := range slices.Chunk(seqs, store.MaxCalls) {
		requests := make([]*Request, len(some))
		for i, seq := range some {
			requests[i] = edit(seq)
		}
		if err := in.AskAll(ctx, requests); err != nil {
			return err
		}
	}
	return nil
}
