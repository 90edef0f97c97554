package active

import (
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
)

func TestCancelDuringAClaim(t *testing.T) {
	onBothStores(t, func(t *testing.T, name string) {
		r := start(t, Config{Store: name})
		cancellers := []*rig{r}
		if isPostgres(name) {
			other := start(t, Config{Store: name})
			other.runtime.StopClaiming()
			cancellers = append(cancellers, other)
		}
		for _, canceller := range cancellers {
			cancelDuringClaim(r, canceller)
		}
	})
}

// cancelDuringClaim has a cancel come when a claim is stored, and its attempt has yet to start.
func cancelDuringClaim(r, canceller *rig) {
	r.pause()
	r.tapCommits(func(_ *plan.Batch, store proceed) (*plan.Plan, error) {
		result, err := store()
		if err == nil && len(result.Started) > 0 {
			cancel := commit.Edit(result.Started[0].Name(), call.Cancel{Force: true}.Apply)
			if canceller == r {
				r.runtime.inbox.Add(cancel)
			} else if answer := canceller.runtime.inbox.Ask(r.ctx, cancel)[0]; !answer.Changed {
				r.t.Errorf("the cancel got %+v", answer)
			}
		}
		return result, err
	})
	defer r.tapCommits(nil)
	id := r.run("k") // By its answer, any commit that began without the tap has ended.
	r.resume()
	receive(r, r.nextIs(id).ctx.Done(), "the handler's context to end")
	wantOutcomes(r.t, r.await(id, cancelled), "cancelled")
}

func TestManualRetryInheritsNoOldCancel(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		id := submit(r, r.jobs.Run, &jobsv1.Job{Key: "k", Name: deaf})
		h := r.next()
		for _, stop := range []func(){
			func() { h.fail(errPassing) },
			func() { h.panic("boom") },
			func() { r.crash(); r = r.restart() },
		} {
			r.cancel(id)
			stop()
			r.await(id, cancelled)
			wantEqual(t, "cancel requested", r.retry(id).GetCancelRequested(), false)

			h = r.nextIs(id)
			r.awaitClaimPass()
			r.check(h.ctx.Err())
			h.fail(errPassing)
			r.await(id, retrying) // and not cancelled
			r.retry(id)
			h = r.nextIs(id)
		}
		h.succeed("")
		wantOutcomes(t, r.await(id, succeeded), "cancelled error panicked error lost error succeeded")
	})
}
