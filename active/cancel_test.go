package active

import (
	"sync"
	"testing"

	"github.com/orderd/orderd/active/internal/call"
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
			for _, seen := range []call.State{call.Queued, call.Running} {
				cancelDuringClaim(r, canceller, seen)
			}
		}
	})
}

// cancelDuringClaim holds a claim just before or just after its commit, until a
// cancel has read the call in that state. The claim is always stored first.
func cancelDuringClaim(r, canceller *rig, seen call.State) {
	r.pause()
	id := r.run("k")
	held, read, claimed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(held)
		awaitClose(r, read)
	})
	r.tapCommits(func(batch *plan.Batch, commit commit) (*plan.Plan, error) {
		if seen == call.Queued && len(batch.Workers) > 0 {
			hold()
		}
		result, err := commit()
		if err == nil && len(result.Started) > 0 {
			close(claimed)
			hold()
		}
		return result, err
	})
	defer r.tapCommits(nil)
	if seen == call.Queued {
		receive(r, held, "a claim")
	}
	r.resume()
	receive(r, held, "a claim")

	var once sync.Once
	canceller.afterGet.Store(new(func(c *call.Call) {
		if c.ID != id {
			return
		}
		once.Do(func() {
			if c.State != seen {
				r.t.Errorf("the cancel read state %d, and the test is about %d", c.State, seen)
			}
			close(read)
			awaitClose(r, claimed)
		})
	}))
	defer canceller.afterGet.Store(nil)
	canceller.cancel(id)
	receive(r, r.nextIs(id).ctx.Done(), "the handler's context to end")
	wantOutcomes(r.t, r.await(id, cancelled), "cancelled")
}

// awaitClose is receive for goroutines other than the test's.
func awaitClose(r *rig, signal <-chan struct{}) {
	select {
	case <-signal:
	case <-r.ctx.Done():
	}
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
