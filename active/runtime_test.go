package active

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestOpenNamesABadSetting(t *testing.T) {
	file := sqliteFile(t)
	for complaint, config := range map[string]Config{
		"no store":    {},
		"durable":     {Store: ":memory:"},
		"Workers":     {Store: file, Workers: -1},
		"RetryMin":    {Store: file, RetryMin: -time.Second},
		"at least 1s": {Store: file, Lease: time.Millisecond},
		"postgres://": {Store: "mysql://ann:hunter2@127.0.0.1/db"},
	} {
		_, err := Open(t.Context(), config)
		wantRefusal(t, err, complaint)
	}
}

func wantRefusal(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	wantMention(t, err.Error(), words...)
}

func TestDrainLetsHandlersFinishAndStartsNoMore(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Drain: time.Hour})
		first, second := r.run("k"), r.run("k")
		h, stream := r.nextIs(first), r.watch(second)
		_, err := stream.Recv()
		r.check(err)

		r.runtime.StopClaiming()
		r.shutDown()
		late := r.run("accepted during the drain")
		r.check(h.ctx.Err())
		h.succeed("in time")
		receive(r, r.ended, "Run to return")
		r.check(r.runErr)

		_, err = stream.Recv()
		wantError(t, err, codes.Unavailable, "SHUTTING_DOWN")
		_, err = r.jobs.Run(r.ctx, &jobsv1.Job{})
		wantError(t, err, codes.Unavailable, "SHUTTING_DOWN")
		wantEqual(t, "result", resultOf(r.get(first)), "in time")
		for _, id := range []string{second, late} {
			wantOutcomes(t, r.get(id), "")
		}
	})
}

func TestShutdownReleasesCallsAtNoCost(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, MaxAttempts: 2, Drain: 10 * time.Millisecond}, unhurried)
		ids := []string{r.run("heeds its context"), submit(r, r.jobs.Run, &jobsv1.Job{Key: "ignores it", Name: deaf})}
		r.next()
		r.next()

		r = r.restart()
		r.next().fail(errPassing) // at once, where backoff would take an hour
		r.next().fail(errPassing)
		for _, id := range ids {
			wantOutcomes(t, r.await(id, retrying), "released error") // with one of two attempts left
		}
	})
}

func TestCrashCostsAnAttemptAndItsBackoff(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, MaxAttempts: 2})
		id, behind := r.run("k"), r.run("k")
		r.nextIs(id)
		r.crash()

		r = r.restart()
		wantAbout(t, pauseOf(r.await(id, retrying)), time.Hour)
		r.retry(id)
		r.nextIs(id)
		r.crash()

		r = r.restart()
		ticket := r.await(id, failed)
		wantOutcomes(t, ticket, "lost lost")
		wantEqual(t, "code", codes.Code(ticket.GetFailure().GetCode()), codes.Unavailable)
		r.nextIs(behind)
	})
}

func TestTooManyAbandonedHandlersEndTheRun(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t), MaxAbandoned: 1, Drain: time.Hour})
	neighbour := r.nextIs(r.run("neighbour"))
	for _, key := range []string{"1", "2"} {
		submit(r, r.jobs.RunWatched, &jobsv1.Job{Key: key, Name: deaf})
	}
	r.eventually("the runtime says that it drains", func() bool { return r.runtime.Ready() != nil })
	neighbour.succeed("")
	receive(r, r.ended, "Run to return")
	wantRefusal(t, r.runErr, "more than 1 handlers are abandoned")
	wantOutcomes(t, r.get(neighbour.TicketID), "succeeded")
}

func TestRetentionDeletesOnlyFinishedCallsThatAreNotOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store}, handledBy(func(_ context.Context, job *jobsv1.Job) error {
			return map[string]error{"unfinished": errPassing, "rejected": errFinal}[job.GetKey()]
		}))
		once := r.await(submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "once"}), succeeded).GetId()
		unfinished := r.await(r.run("unfinished"), retrying).GetId()
		expiring := []*activev1.Ticket{r.await(r.run("done"), succeeded), r.await(r.run("rejected"), failed), r.cancel(r.run("unfinished"))}

		r.config.Retention = time.Microsecond
		r = r.restart()
		for _, ticket := range expiring {
			r.eventually("the ticket is gone", func() bool {
				_, err := r.tickets.GetTicket(r.ctx, &activev1.GetTicketRequest{Id: ticket.GetId()})
				return status.Code(err) == codes.NotFound
			})
		}
		wantSlice(t, "kept", r.list(&listRequest{}), unfinished, once)
	})
}
