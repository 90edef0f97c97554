package active

import (
	"errors"
	"hash/fnv"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/internal/testenv"
)

func TestRoomThatComesFreeLetsNoLaterCallOfAGroupPass(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		r.pause()
		// The first commit has room for two calls, and the next for all.
		r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
			if len(batch.Arrivals) > 0 {
				batch.QueueLimit = 2
				r.tapCommits(nil)
			}
			return commit()
		})
		var jobs []proto.Message
		for i := range 300 {
			jobs = append(jobs, &jobsv1.Job{Key: strconv.Itoa(i), Owner: "ann"})
		}
		submissions := r.runtime.Submit(r.ctx, onceMethod, append(jobs, jobs[0], &jobsv1.Job{Key: "other", Owner: "bob"}))

		for _, refused := range submissions[2:300] {
			wantError(t, refused.Err, codes.ResourceExhausted, "QUEUE_FULL")
		}
		wantEqual(t, "the ticket of a repeat", submissions[300].TicketID, submissions[0].TicketID)
		wantSlice(t, "stored calls", r.list(&listRequest{}), submissions[301].TicketID, submissions[1].TicketID, submissions[0].TicketID)
	})
}

func TestNoLaterCallOfAGroupPassesOneThatAnotherReplicaHolds(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	r := start(t, Config{Store: url, QueueLimit: 2})
	r.pause()
	other, err := pgx.Connect(r.ctx, url)
	r.check(err)
	lock := fnv.New64a()
	lock.Write([]byte(plan.Subject(&call.Call{Method: onceMethod, Keyed: true, Key: "0"})))
	_, err = other.Exec(r.ctx, `SELECT pg_advisory_lock($1)`, int64(lock.Sum64()))
	r.check(err)
	// The lock is held until the first call has been turned away twice.
	busy := 0
	r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
		planned, err := commit()
		if err == nil && len(batch.Arrivals) > 0 && batch.Arrivals[0].Key == "0" && errors.Is(planned.Arrived[0].Err, plan.ErrBusy) {
			if busy++; busy == 2 {
				err = other.Close(r.ctx)
			}
		}
		return planned, err
	})
	var jobs []proto.Message
	for i := range 300 {
		jobs = append(jobs, &jobsv1.Job{Key: strconv.Itoa(i), Owner: "ann"})
	}
	submissions := r.runtime.Submit(r.ctx, onceMethod, jobs)

	for _, refused := range submissions[2:] {
		wantError(t, refused.Err, codes.ResourceExhausted, "QUEUE_FULL")
	}
	wantSlice(t, "stored calls", r.list(&listRequest{}), submissions[1].TicketID, submissions[0].TicketID)
}
