package active

import (
	"testing"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestGetPool(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Node: "north", Workers: 2})
		done := r.run("done")
		r.next().succeed("")
		r.await(done, succeeded)
		stalled := submit(r, r.jobs.RunWatched, &jobsv1.Job{Key: "stalled"})
		r.await(stalled, retrying)
		busy := r.await(r.run("busy"), running)
		r.run("busy")
		r.run("stalled")

		pool := r.describe()
		wantEqual(t, "node", pool.GetNode(), "north")
		wantSlice(t, "queued, running, retrying", []int64{pool.GetQueued(), pool.GetRunning(), pool.GetRetrying()}, 2, 1, 1)
		wantSlice(t, "succeeded, replaced", []int64{pool.GetSucceeded(), pool.GetReplaced()}, 1, 1)
		wantEqual(t, "workers", len(pool.GetWorkers()), 2)
		for _, worker := range pool.GetWorkers() {
			want := ""
			if worker.GetNumber() == busy.GetAttempts()[0].GetWorker() {
				want = busy.GetId()
			}
			wantEqual(t, "ticket of a worker", worker.GetTicketId(), want)
			wantEqual(t, "it has times", worker.GetStartTime() != nil && worker.GetHeartbeatTime() != nil, want != "")
		}
		wantEqual(t, "number of the replacement", pool.GetWorkers()[1].GetNumber(), 3)
	})
}

func TestPauseHoldsAcrossARestart(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		first, second := r.run("k"), r.run("k")
		h := r.nextIs(first)
		for range 2 {
			pool, err := r.pool.PausePool(r.ctx, &activev1.PausePoolRequest{})
			r.check(err)
			wantEqual(t, "paused", pool.GetPaused(), true)
		}
		h.succeed("")
		r.await(first, succeeded)

		r = r.restart()
		r.awaitClaimPass()
		third := r.run("another")
		wantEqual(t, "paused after a restart", r.describe().GetPaused(), true)
		wantSlice(t, "queued", r.list(&listRequest{State: queued}), third, second)

		pool, err := r.pool.ResumePool(r.ctx, &activev1.ResumePoolRequest{})
		r.check(err)
		wantEqual(t, "paused", pool.GetPaused(), false)
		r.await(second, running)
		r.await(third, running)
	})
}
