package active

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
)

func TestObjectRunsItsCallsInOrder(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		first, second, third := r.run("k"), submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "k"}), r.run("k")

		// A retry keeps its place, over a restart too, and holds up no other object.
		r.nextIs(first).fail(errPassing)
		r.await(first, retrying)
		r = r.restart()
		r.awaitClaimPass()
		r.nextIs(r.run("another")).succeed("")
		wantSlice(t, "queued", r.list(&listRequest{State: queued}), third, second)

		r.retry(first)
		for _, id := range []string{first, second, third} {
			h := r.nextIs(id)
			wantSlice(t, "running", r.list(&listRequest{Key: "k", State: running}), id)
			h.succeed("")
		}
	})
}

func TestEmptyKeyIsAnObjectAndNoKeyIsNone(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		r.await(r.run(""), running)
		behind := r.run("")
		for range 2 {
			r.await(submit(r, r.jobs.RunUnordered, &jobsv1.Job{Key: "same"}), running)
		}
		wantEqual(t, "state behind the empty key", r.get(behind).GetState(), queued)
	})
}

func TestMethodsTakeTurns(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Workers: 1})
		r.pause()
		var backlog, latecomers []string
		for i := range 5 {
			backlog = append(backlog, r.run(strconv.Itoa(i)))
		}
		for range 2 {
			latecomers = append(latecomers, submit(r, r.jobs.RunUnordered, &jobsv1.Job{}))
		}
		r.resume()
		for _, id := range []string{backlog[0], latecomers[0], backlog[1], latecomers[1], backlog[2], backlog[3], backlog[4]} {
			r.nextIs(id).succeed("")
		}
	})
}

// Each handler lets its object's caller go on, so the next call races the end of the last.
func TestNextCallArrivesJustAsTheLastEnds(t *testing.T) {
	const objects, calls = 8, 40
	onBothStores(t, func(t *testing.T, store string) {
		type object struct {
			inside atomic.Bool
			ending chan string
		}
		byKey := map[string]*object{}
		for i := range objects {
			byKey[strconv.Itoa(i)] = &object{ending: make(chan string, calls)}
		}
		r := start(t, Config{Store: store}, handledBy(func(_ context.Context, job *jobsv1.Job) error {
			o := byKey[job.GetKey()]
			if o.inside.Swap(true) {
				t.Errorf("two calls of object %s overlap", job.GetKey())
			}
			defer o.inside.Store(false)
			o.ending <- job.GetName()
			return nil
		}))
		var callers sync.WaitGroup
		for key, o := range byKey {
			callers.Go(func() {
				for i := range calls {
					_, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: key, Name: strconv.Itoa(i)})
					var ran string
					select {
					case ran = <-o.ending:
					case <-r.ctx.Done():
					}
					if err != nil || ran != strconv.Itoa(i) {
						t.Errorf("object %s ran %q in place of call %d: %v", key, ran, i, err)
						return
					}
				}
			})
		}
		callers.Wait()
		r.awaitEmpty()
	})
}

func (r *rig) awaitEmpty() {
	r.t.Helper()
	r.eventually("every call has finished", func() bool {
		pool := r.describe()
		return pool.GetQueued()+pool.GetRunning()+pool.GetRetrying() == 0
	})
}
