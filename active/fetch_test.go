package active

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type fetchRequest struct {
	backend string
	count   int32
	wait    time.Duration
}

func (f fetchRequest) GetBackend() string            { return f.backend }
func (f fetchRequest) GetMaxCount() int32            { return f.count }
func (f fetchRequest) GetWait() *durationpb.Duration { return durationpb.New(f.wait) }
func (fetchRequest) GetWorker() string               { return "pc-1" }

// fetch asks for the work of the backend "till".
func (r *rig) fetch(count int32, wait time.Duration) []Work {
	r.t.Helper()
	work, err := r.runtime.Fetch(r.ctx, onceMethod, fetchRequest{"till", count, wait})
	r.check(err)
	return work
}

func (r *rig) forTill(key string) string { return r.once(&jobsv1.Job{Key: key, Owner: "till"}) }

func (r *rig) beatFor(work Work) error {
	return errorOf(r.runtime.Beat(r.ctx, onceMethod, work.Ticket.GetKey(), Pulse{WorkID: work.WorkID, Attempt: work.Ticket.GetAttemptCount()}))
}

func (r *rig) failFor(work Work, reason string) error {
	return errorOf(r.runtime.Fail(r.ctx, onceMethod, work.Ticket.GetKey(), Failure{work.Ticket.GetAttemptCount(), work.WorkID, reason}))
}

func TestFetchedWorkHasOneHolderUnderTheLimits(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		const calls = 60
		replicas := []*rig{start(t, Config{Store: store, Workers: 1})}
		if isPostgres(store) {
			replicas = append(replicas, start(t, Config{Store: store}))
		}
		for _, r := range replicas {
			r.route(Backend{Fetch: true}, "till")
		}
		first, last := replicas[0], replicas[len(replicas)-1]
		last.setLimit(&activev1.Limit{Method: onceMethod, Backend: "till", MaxRunning: 5})
		waiting := first.get(first.forTill("0"))
		wantEqual(t, "it waits for", waiting.GetWaitingFor(), activev1.Wait_WAIT_BACKEND)
		for i := 1; i < calls; i++ {
			first.forTill(strconv.Itoa(i))
		}
		held := last.fetch(100, patience)
		wantEqual(t, "pieces under the limit", len(held), 5)
		wantEqual(t, "pieces past it", len(first.fetch(100, 0)), 0)
		wantEqual(t, "node", held[0].Ticket.GetAttempts()[0].GetNode(), "pc-1")
		wantEqual(t, "running", first.backend("till").GetRunning(), 5)

		var done atomic.Int32
		ctx, stop := context.WithCancel(first.ctx)
		defer stop()
		answer := func(r *rig, held []Work) {
			for _, work := range held {
				c, err := r.complete(work.Ticket.GetKey(), Answer{WorkID: work.WorkID})
				if err != nil || c.Ticket.GetAttemptCount() != 1 {
					t.Errorf("%v, after %d attempts", err, c.Ticket.GetAttemptCount())
				}
				if done.Add(1) == calls {
					stop()
				}
			}
		}
		var fetchers sync.WaitGroup
		for i := range 4 {
			fetchers.Go(func() {
				for ctx.Err() == nil {
					held, _ := replicas[i%len(replicas)].runtime.Fetch(ctx, onceMethod, fetchRequest{"till", 2, time.Minute})
					answer(first, held)
				}
			})
		}
		answer(first, held)
		fetchers.Wait()
		wantEqual(t, "answers", done.Load(), calls)
	})
}

func TestFetchedWorkIsTakenBackFromItsHolder(t *testing.T) {
	onFakeTime(t, Config{RetryMin: time.Second, RetryMax: time.Second}, func(t *testing.T, r *rig) {
		terms := Backend{Fetch: true, HeartbeatTimeout: 3 * time.Second, Timeout: 5 * time.Second}
		r.route(terms, "till")
		id := r.forTill("k")
		silent := r.fetch(1, 0)[0]
		r = r.restart()
		r.route(terms, "till")
		r.check(r.beatFor(silent))

		slow := r.fetch(1, 5*time.Second)[0]
		wantEqual(t, "work id", slow.WorkID, silent.WorkID)
		wantError(t, r.beatFor(silent), codes.FailedPrecondition, "NOT_RUNNING")
		wantError(t, r.failFor(silent, "too late"), codes.FailedPrecondition, "NOT_RUNNING")
		for range 2 {
			pass(2 * time.Second)
			r.check(r.beatFor(slow))
		}

		failing := r.fetch(1, 3*time.Second)[0]
		r.check(r.failFor(failing, "out of tape"))
		r.check(r.failFor(failing, "out of tape"))
		r.fetch(1, 2*time.Second)
		r.must(r.complete("k", Answer{WorkID: silent.WorkID}))
		wantOutcomes(t, r.await(id, succeeded), "stalled timed_out error succeeded")
		wantEqual(t, "errors", r.backend("till").GetErrors(), 3)
	})
}

func TestAFetcherHearsOfACancelAndIsWaitedFor(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		r.check(r.runtime.Route(onceMethod, Routes{
			Backends: map[string]Backend{"till": {Fetch: true}}, Steps: []Step{{Name: "pack", Backend: "till", Undo: UndoSend}},
		}))
		id := r.forTill("k")
		packing := r.fetch(1, 0)[0]
		r.must(r.withdraw("k"))
		wantError(t, r.beatFor(packing), codes.FailedPrecondition, "CANCELLED")
		wantEqual(t, "undoings while the work is held", len(r.fetch(1, time.Second)), 0)
		r.check(r.failFor(packing, "stopped"))

		unpacking := r.fetch(1, 0)[0]
		wantEqual(t, "it undoes", unpacking.Steps.UndoesWorkID, packing.WorkID)
		r.check(r.beatFor(unpacking))
		r.must(r.complete("k", Answer{WorkID: unpacking.WorkID}))
		r.await(id, cancelled)
	})
}

func TestIdleFetchersCostNoWriteAndOneThatLeavesNoAttempt(t *testing.T) {
	onFakeTime(t, Config{MaxAttempts: 1}, func(t *testing.T, r *rig) {
		r.route(Backend{Fetch: true}, "till")
		_, err := r.runtime.Fetch(r.ctx, onceMethod, fetchRequest{backend: DefaultBackend})
		wantError(t, err, codes.NotFound, "BACKEND_NOT_FOUND")
		ctx, leave := context.WithCancel(r.ctx)
		var fetchers sync.WaitGroup
		r.tapCommits(func(_ *plan.Batch, commit proceed) (*plan.Plan, error) {
			planned, err := commit()
			if len(planned.Started) > 0 && ctx.Err() == nil {
				leave()
				fetchers.Wait()
			} else if planned.Barrier {
				t.Error("a look for work has written")
			}
			return planned, err
		})
		for range 1000 {
			fetchers.Go(func() { _, _ = r.runtime.Fetch(ctx, onceMethod, fetchRequest{"till", 1, time.Minute}) })
		}
		pass(time.Second)
		id := r.forTill("k")
		pass(time.Millisecond)
		wantOutcomes(t, r.await(id, queued), "released")
		r.must(r.withdraw("k")) // It needs no force, since nobody has seen it.
	})
}

func TestABackendThatTurnsToFetchingLeavesItsOutageBehind(t *testing.T) {
	withShop(t, Config{}, 0, badOnly(errDown), func(t *testing.T, s *shop) {
		s.route(Backend{}, "till")
		for i := range 30 {
			s.forTill(strconv.Itoa(i))
		}
		s.at(time.Second / 2)
		wantEqual(t, "paced", s.backend("till").GetPaced(), true)
		s.route(Backend{Fetch: true}, "till")
		s.at(5 * time.Second)
		wantEqual(t, "pieces of work", len(s.fetch(100, 0)), 30)
		wantEqual(t, "paced", s.backend("till").GetPaced(), false)
	})
}
