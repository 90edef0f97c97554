package active

import (
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestPoisonCallNeitherCirculatesNorTakesNeighboursDown(t *testing.T) {
	const budget = 5
	onBothStores(t, func(t *testing.T, store string) {
		config := Config{Store: store, MaxAttempts: budget, RetryMin: time.Microsecond}
		r := start(t, config)
		r.pause()
		poison, neighbours := r.run("poison"), r.flood(4, distinctKeys)
		r.resume()
		for deaths := 0; deaths < budget; {
			if h := r.next(); h.TicketID == poison {
				r.crash()
				r, deaths = r.restart(), deaths+1
			} else {
				time.AfterFunc(100*time.Millisecond, func() { h.succeed("") }) // slower than the poison
			}
		}
		r.stop()

		r = start(t, config, handledBy(succeedAtOnce))
		wantOutcomes(t, r.await(poison, failed), "lost lost lost lost lost")
		for _, id := range neighbours {
			r.await(id, succeeded)
		}
	})
}

func TestRecoveryGetsPastAFullBatchOfHealthyRuns(t *testing.T) {
	const healthy = 300
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Workers: 2 * healthy})
		r.pause()
		r.flood(healthy, distinctKeys)
		r.resume()
		var handlers []*handler
		for range healthy {
			handlers = append(handlers, r.next())
		}

		if isPostgres(store) {
			other := start(t, Config{Store: store})
			other.awaitClaimPass()
			orphan := other.run("of a dead replica")
			other.nextIs(orphan)
			other.crash()
			wantOutcomes(t, r.await(orphan, retrying), "lost")
		}
		r.loseReply(startsAnAttempt)
		_, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: "claimed by nobody"})
		wantError(t, err, codes.Unavailable, "STORE_UNAVAILABLE")
		wantEqual(t, "next to run", r.next().job.GetKey(), "claimed by nobody")
		for _, h := range handlers {
			r.check(h.ctx.Err())
		}

		r.crash()
		r = r.restart()
		r.eventually("every lost call is back in line", func() bool { return r.describe().GetRunning() == 0 })
		wantEqual(t, "all of them retry", r.describe().GetRetrying() > healthy, true)
	})
}

func TestUnreadableCallStrandsNobody(t *testing.T) {
	plant := func(r *rig, method, key string, request []byte) string {
		planted := r.runtime.inbox.Submit(r.ctx, &call.Call{Method: method, Backend: DefaultBackend, Keyed: true, Key: key, Request: request})[0]
		r.check(planted.Err)
		return planted.Call.ID
	}
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Workers: 1}, handledBy(succeedAtOnce))
		r.pause()
		damaged := r.run("history")
		execSQL(t, store, `UPDATE calls SET detail = x'ff'`, `UPDATE orderd_live SET detail = '\xff'`)
		undecodable := plant(r, jobsv1.JobService_Run_FullMethodName, "request", []byte{0xff})
		var unknown []string
		for i := range 3 { // more than there are workers
			unknown = append(unknown, plant(r, "/jobs.v1.JobService/FromALaterBuild", strconv.Itoa(i), nil))
		}
		others, behindUnknown := []string{damaged, r.run("history"), r.run("request"), r.run("unrelated")}, r.run("0")

		r = r.restart()
		r.resume()
		for _, id := range others {
			r.await(id, succeeded)
		}
		wantEqual(t, "code", codes.Code(r.await(undecodable, failed).GetFailure().GetCode()), codes.DataLoss)
		wantEqual(t, "tickets listed", len(r.list(&listRequest{})), 9)

		// An unknown method waits for a build that has it, and keeps its place in line.
		wantSlice(t, "queued", r.list(&listRequest{State: queued}), behindUnknown, unknown[2], unknown[1], unknown[0])
		r.cancel(unknown[0])
		r.await(behindUnknown, succeeded)
	})
}

// loseReply has the next commit that matches succeed, and report that it failed.
func (r *rig) loseReply(matches func(*plan.Batch, *plan.Plan) bool) {
	var lost atomic.Bool
	r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
		result, err := commit()
		if err == nil && matches(batch, result) && !lost.Swap(true) {
			return nil, errors.New("connection reset")
		}
		return result, err
	})
}

func startsAnAttempt(_ *plan.Batch, result *plan.Plan) bool {
	return len(result.Started) > 0
}

func changesACall(batch *plan.Batch, _ *plan.Plan) bool { return len(batch.Edits) > 0 }

func TestLostReplyToAnAccept(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, MaxAttempts: 1})
		r.awaitClaimPass()
		r.loseReply(startsAnAttempt)
		_, err := r.jobs.RunOnce(r.ctx, &jobsv1.Job{Key: "k"})
		wantError(t, err, codes.Unavailable, "STORE_UNAVAILABLE")

		h := r.next() // it was stored all the same, and needs no repeat
		wantEqual(t, "ticket of a repeat", submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "k"}), h.TicketID)
		h.succeed("")
		wantOutcomes(t, r.await(h.TicketID, succeeded), "released succeeded")
		r.awaitEmpty()
	})
}

func TestLostReplyToAFinishAndTheClaimThatCameWithIt(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, MaxAttempts: 1})
		first, second := r.run("k"), r.run("k")
		h, stream := r.nextIs(first), r.watch(first)
		_, err := stream.Recv()
		r.check(err)
		r.loseReply(changesACall)
		h.succeed("done")

		ticket, err := stream.Recv()
		r.check(err)
		wantEqual(t, "result that a watcher gets", resultOf(ticket), "done")
		r.nextIs(second).succeed("")
		wantOutcomes(t, r.await(second, succeeded), "released succeeded")
		wantOutcomes(t, r.get(first), "succeeded")
		r.awaitEmpty()
	})
}

func TestLostReplyToACancel(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		id := r.run("k")
		r.next()
		r.loseReply(changesACall)
		_, err := r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
		wantError(t, err, codes.Unavailable, "STORE_UNAVAILABLE")
		wantOutcomes(t, r.await(id, cancelled), "cancelled")
	})
}
