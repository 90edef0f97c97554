package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// keepReconciling compares the stored claims with this process's attempts.
func (q *Queue) keepReconciling(ctx context.Context) {
	for pause := time.Duration(0); rest(ctx, pause); {
		began := time.Now()
		err := q.reconcile(ctx)
		if pause = tick; err != nil {
			q.warn(ctx, "could not check the running calls", err)
		} else if q.shared != nil {
			// A long transaction on PostgreSQL makes each pass slow. Pause longer then, to spare the database.
			pause = min(max(4*time.Since(began), tick), 4*tick)
		}
	}
}

// reconcile looks for stored claims that nobody runs, and for attempts here whose stored
// call has changed. Commits go on while it reads, so a mismatch may be out of date. It
// therefore turns each one into an edit, which is decided on the call as it is then stored.
func (q *Queue) reconcile(ctx context.Context) error {
	unconfirmed := q.attempts.bySequence()
	claims, err := q.store.Claims(ctx, q.claimant.Owner)
	if err != nil {
		return err
	}
	var edits []*request
	orphans := map[int64]call.Claim{}
	for _, claim := range claims {
		a := unconfirmed[claim.Seq]
		if a == nil {
			a = q.attempts.of(claim.Seq) // It may have started during the read.
		}
		switch {
		case a == nil || a.Call.Claim() != claim.Claim:
			orphans[claim.Seq] = claim.Claim
		case a.latest.Load().Revision == claim.Revision:
			delete(unconfirmed, claim.Seq)
		}
	}
	for _, a := range unconfirmed {
		if !a.ended.Load() { // An attempt that has ended is checked by the commit that stores its end.
			edits = append(edits, newEdit(a.Call, unchanged))
		}
	}
	return cmp.Or(q.askAll(ctx, edits), q.editEach(ctx, slices.Collect(maps.Keys(orphans)), func(c *call.Call) *request {
		if c.Claim() != orphans[c.Seq] {
			return nil
		}
		return q.recovery(c)
	}))
}

// unchanged is the transition of an edit that is made only to learn what is stored.
func unchanged(c *call.Call, _ call.Time) (*call.Call, error) { return c, nil }

// recovery ends an attempt that is stored as running, and that nobody runs.
func (q *Queue) recovery(orphan *call.Call) *request {
	end := released() // If the claim is this process's, the reply to its commit was lost, so it never started.
	if orphan.Owner != q.claimant.Owner {
		end = q.failed(orphan, activev1.Outcome_OUTCOME_LOST, codes.Unavailable, lostMessage)
	}
	r := newEdit(orphan, whileRunning(orphan, func(c *call.Call, now call.Time) *call.Call {
		// The reconciler may have read the claim just before the committer started its attempt.
		// This edit runs in a later commit, so such an attempt is known by now, and is left alone.
		if a := q.attempts.of(c.Seq); a != nil && a.Call.Claim() == c.Claim() {
			return c
		}
		return c.Ended(end, now)
	}))
	r.Current = true // Reading a large call a second time could make the commit too slow for its link.
	r.done = func(answer plan.Answer) {
		if answer.Changed {
			report(logger(q.config.Logger, orphan, spanOf(orphan)), end, false)
		}
	}
	return r
}

// editEach reads the calls a few at a time, and sends the committer the request that
// edit returns for each. It skips missing calls and nil requests.
func (q *Queue) editEach(ctx context.Context, seqs []int64, edit func(*call.Call) *request) (failure error) {
	for calls, err := range q.getAllToEdit(ctx, seqs) {
		if err != nil {
			return cmp.Or(failure, err)
		}
		var edits []*request
		for _, c := range calls {
			if r := edit(c); r != nil {
				edits = append(edits, r)
			}
		}
		failure = cmp.Or(q.askAll(ctx, edits), failure)
	}
	return failure
}
