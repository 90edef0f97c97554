package run

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// ErrNoFetching means that this process knows no backend of that name which fetches its work.
var ErrNoFetching = errors.New("no such backend fetches its work")

// fetchers holds those who wait for work. A call is claimed for one only while it waits, so
// work that nobody fetches spends no attempt, and a fetcher that finds none costs no write.
type fetchers struct {
	mu      sync.Mutex
	waiting map[call.Backend][]*plan.Fetcher // The one that has waited longest is first.
	replies map[*plan.Fetcher]chan []*call.Call
	// looked is closed once a commit that began after it was made has ended.
	looked chan struct{}
}

func (f *fetchers) join(at call.Backend, fetcher *plan.Fetcher) (reply chan []*call.Call, looked <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.looked == nil {
		f.looked = make(chan struct{})
	}
	reply = make(chan []*call.Call, 1)
	f.waiting[at], f.replies[fetcher] = append(f.waiting[at], fetcher), reply
	return reply, f.looked
}

// dismiss gives a fetcher its reply, and reports whether it was still waiting.
func (f *fetchers) dismiss(at call.Backend, fetcher *plan.Fetcher, calls []*call.Call) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	reply, waits := f.replies[fetcher]
	if waits {
		reply <- calls
		delete(f.replies, fetcher)
		f.waiting[at] = slices.DeleteFunc(f.waiting[at], func(other *plan.Fetcher) bool { return other == fetcher })
	}
	return waits
}

// at returns as many of a backend's fetchers as one commit can serve.
func (f *fetchers) at(backend call.Backend) (first []*plan.Fetcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wanted := 0
	for _, fetcher := range f.waiting[backend] {
		if wanted >= store.MaxCalls {
			break
		}
		first, wanted = append(first, fetcher), wanted+fetcher.Count
	}
	return first
}

// look begins a look for work. It reports whether anybody waits, and returns the channel to close when the look has ended, if any.
func (f *fetchers) look() (anybody bool, looked chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	looked, f.looked = f.looked, nil
	return len(f.replies) > 0, looked
}

// Fetch claims at most count calls at a backend for somebody outside, and returns them once that is durable.
// It looks for them once, and then waits until a time. It returns none if there are none by then.
func (r *Runner) Fetch(ctx context.Context, at call.Backend, node string, count int, until time.Time) ([]*call.Call, error) {
	b := r.backend(at)
	switch {
	case b == nil || !b.Fetch:
		return nil, ErrNoFetching
	case r.stopping.Load():
		return nil, commit.ErrClosed
	}
	defer b.heard()
	b.heard()
	fetcher := &plan.Fetcher{Node: node, Count: count, HeartbeatTimeout: b.HeartbeatTimeout, Timeout: b.Timeout}
	reply, looked := r.fetchers.join(at, fetcher)
	r.config.Inbox.Poll()
	calls := r.await(ctx, reply, looked, until)
	if calls == nil {
		r.fetchers.dismiss(at, fetcher, nil)
		calls = <-reply // A commit may have served it just before.
	}
	if err := ctx.Err(); err != nil {
		r.release(calls)
		return nil, err
	}
	return calls, nil
}

// await returns a fetcher's reply, or nil if the wait ends first. The time cannot run out before a commit has looked for work.
func (r *Runner) await(ctx context.Context, reply <-chan []*call.Call, looked <-chan struct{}, until time.Time) []*call.Call {
	var expired <-chan time.Time
	for {
		select {
		case calls := <-reply:
			return calls
		case <-looked:
			looked, expired = nil, time.After(time.Until(until))
			continue
		case <-expired:
		case <-r.stopped:
		case <-ctx.Done():
		}
		return nil
	}
}

// deliver hands fetchers the calls that a commit has claimed for them.
func (r *Runner) deliver(planned *plan.Plan) {
	given := map[*plan.Fetcher][]*call.Call{}
	for i, claim := range planned.Claims {
		if c := planned.Started[i]; claim.Fetcher != nil {
			given[claim.Fetcher] = append(given[claim.Fetcher], c)
			r.held.keep(c)
			if c.Attempts == 1 {
				r.offered.backends[c.At()].metrics.Waited(planned.Now.Sub(c.WaitingSince()))
			}
		}
	}
	for fetcher, calls := range given {
		if !r.fetchers.dismiss(calls[0].At(), fetcher, calls) {
			r.release(calls)
		}
	}
}

// EndLook lets go the fetchers that did not want to wait. It follows every commit, even one that has failed.
func (r *Runner) EndLook() {
	for _, looked := range r.looks {
		close(looked)
	}
	r.looks = nil
}

// release puts back the calls of a fetcher that has left without them. If that fails, they stall in time.
func (r *Runner) release(calls []*call.Call) {
	unsent := call.Released()
	unsent.Unsent = true
	for _, c := range calls {
		end := call.AttemptEnd{Work: call.Work{Attempt: c.Attempts}, End: func(*call.Call) call.End { return unsent }}
		r.config.Inbox.Add(commit.Edit(c.Name(), end.Apply))
	}
}

// Failure returns the transition by which somebody outside fails an attempt.
func (r *Runner) Failure(work call.Work, reason string) call.Transition {
	failure := call.Failure{Outcome: activev1.Outcome_OUTCOME_ERROR, Code: codes.Unavailable, Message: reason}
	return call.AttemptEnd{Work: work, End: func(c *call.Call) call.End { return r.failed(c, failure) }}.Apply
}

// countFetched counts the error of an attempt that a fetcher has failed or let lapse.
func (r *Runner) countFetched(update plan.Update) {
	old, cause := update.Old, telemetry.TimedOut
	if old.State != call.Held {
		return
	}
	switch attempt := update.New.Attempt(old.Attempts); attempt.GetOutcome() {
	case activev1.Outcome_OUTCOME_STALLED, activev1.Outcome_OUTCOME_TIMED_OUT:
	case activev1.Outcome_OUTCOME_ERROR:
		if cause = telemetry.OtherError; codes.Code(attempt.GetFailure().GetCode()) != codes.Unavailable {
			cause = telemetry.Rejected
		}
	default:
		return
	}
	r.config.Metrics.Failed(old.At(), cause)
	if b := r.backend(old.At()); b != nil && cause != telemetry.Rejected {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.errors++
	}
}

func (t *traffic) heard() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answered = time.Now()
}
