package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/pace"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/telemetry"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Reconcile looks for stored claims that nobody runs, and for attempts here whose stored
// call has changed. Commits go on while it reads, so a mismatch may be out of date. It
// therefore turns each one into an edit, which is decided on the call as it is then stored.
func (r *Runner) Reconcile(ctx context.Context) error {
	unconfirmed := r.attempts.bySequence()
	claims, err := r.config.Store.Claims(ctx, r.claimant.Owner)
	if err != nil {
		return err
	}
	orphans := map[int64]call.Claim{}
	for _, claim := range claims {
		// The attempt may have started during the read.
		switch a := cmp.Or(unconfirmed[claim.Seq], r.attempts.of(claim.Seq)); {
		case a == nil || a.Call.Claim() != claim.Claim:
			orphans[claim.Seq] = claim.Claim
		case a.latest.Load().Revision == claim.Revision:
			delete(unconfirmed, claim.Seq)
		}
	}
	// An attempt that has ended is checked by the commit that stores its end.
	maps.DeleteFunc(unconfirmed, func(_ int64, a *Attempt) bool { return a.ended.Load() })
	look := func(seq int64) *commit.Request { return commit.Edit(call.Name{Seq: seq}, call.Unchanged) }
	if err := r.config.Inbox.EditEach(ctx, slices.Collect(maps.Keys(unconfirmed)), look); err != nil {
		return err
	}
	return r.config.Inbox.EditEach(ctx, slices.Sorted(maps.Keys(orphans)), func(seq int64) *commit.Request { return r.recovery(seq, orphans[seq]) })
}

// recovery ends an attempt that is stored as running, and that nobody runs.
func (r *Runner) recovery(seq int64, orphan call.Claim) *commit.Request {
	return r.ending(seq, func(c *call.Call, _ call.Time) (call.End, bool) {
		// The reconciler may have read the claim just before the committer started its attempt.
		// This edit runs in a later commit, so such an attempt is known by now, and is left alone.
		if a := r.attempts.of(seq); c.Claim() != orphan || (a != nil && a.Call.Claim() == orphan) {
			return call.End{}, false
		}
		if orphan.Owner == r.claimant.Owner { // The reply to its commit was lost, so it never started.
			return call.Released(), true
		}
		return r.failed(c, lost), true
	}, call.Unchanged)
}

// Alarm returns the edit for a call whose alarm is due. If an answer to the call is overdue,
// the edit ends its attempt. Any other call only needs to be stored again, since the planner
// applies start and expiry times to every call that it edits.
func (r *Runner) Alarm(seq int64) *commit.Request {
	return r.ending(seq, func(c *call.Call, now call.Time) (call.End, bool) {
		if (c.State != call.Awaiting && c.State != call.Held) || c.Alarm(now) > now {
			return call.End{}, false
		}
		if c.State == call.Held && c.Deadline() <= now {
			return r.failed(c, overdue(activev1.Outcome_OUTCOME_TIMED_OUT, "still running after", c.Timeout)), true
		}
		return r.failed(c, overdue(activev1.Outcome_OUTCOME_STALLED, "no answer or heartbeat for", c.CallbackTimeout)), true
	}, call.Refile)
}

// ending returns an edit that ends and logs an attempt that no handler here runs, if judge
// finds that it has ended. If not, the edit makes the other transition.
func (r *Runner) ending(seq int64, judge func(*call.Call, call.Time) (call.End, bool), otherwise call.Transition) *commit.Request {
	var end call.End
	request := commit.Edit(call.Name{Seq: seq}, func(c *call.Call, now call.Time) (*call.Call, error) {
		var ended bool
		if end, ended = judge(c, now); ended {
			return c.Ended(end, now), nil
		}
		return otherwise(c, now)
	})
	request.Done = func(answer plan.Answer) {
		if answer.EndsAttempt && end.Next != 0 {
			telemetry.LogEnd(telemetry.Logger(r.config.Logger, answer.Call, telemetry.CallerSpan(answer.Call)), end, false)
		}
	}
	return request
}

// follow tells the attempt of an edited call what the store holds. That counts even
// if it is older than what the attempt knew, as after a failover.
func (r *Runner) follow(name call.Name, answer plan.Answer) {
	c := answer.Call
	if c != nil {
		name = c.Name()
	}
	a := r.attempts.of(name.Seq)
	switch {
	case a == nil:
	case c == nil:
		if errors.Is(answer.Err, call.ErrNotFound) {
			r.forget(a)
		}
	case c.Claim() != a.Call.Claim():
		// If a callback has overtaken the handler, the pacer must still learn that the backend works.
		succeeded := c.Attempt(a.Call.Attempts).GetOutcome() == activev1.Outcome_OUTCOME_SUCCEEDED
		if (succeeded || c.State == call.Rejected) && !a.ended.Load() {
			a.pace(pace.Answered, "")
		}
		r.forget(a)
	default:
		if earlier := a.latest.Swap(c); c.Heard != earlier.Heard {
			a.heardFromOutside(earlier, c)
		}
		if c.CancelRequested {
			a.interrupt(errCancelled)
		}
	}
}

// forget drops an attempt that the store no longer has as running.
func (r *Runner) forget(a *Attempt) {
	r.attempts.remove(a)
	// The next suspect need not wait for a tick, and nor need the end of a drain.
	if a.Call.Suspect || r.stopping.Load() {
		r.config.Inbox.Poll()
	}
}

// StoreProgress stores the progress notes that have changed.
func (r *Runner) StoreProgress(ctx context.Context) error {
	var edits []*commit.Request
	for _, a := range r.attempts.bySequence() {
		if note := a.progress(); note != a.latest.Load().Progress && !a.ended.Load() {
			edits = append(edits, a.edit(func(c *call.Call, _ call.Time) *call.Call { return c.WithProgress(note) }))
		}
	}
	return r.config.Inbox.AskAll(ctx, edits)
}
