//go:build integration

package active

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestSomeoneHoldsTheWriteLock(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		survivesOutage(t, store, func() func() {
			db := execSQL(t, store, `BEGIN IMMEDIATE`,
				`BEGIN; LOCK orderd_settings, orderd_calls, orderd_live, orderd_outcomes IN EXCLUSIVE MODE`)
			return func() { db.Close() }
		})
	})
}

func TestTimeoutOfTheMethodOrElseOfTheServer(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t), Timeout: 200 * time.Millisecond, MaxAttempts: 1})
	for limit, id := range map[string]string{"10ms": submit(r, r.jobs.RunBriefly, &jobsv1.Job{}), "200ms": r.run("k")} {
		ticket := r.await(id, failed)
		wantOutcomes(t, ticket, "timed_out")
		wantEqual(t, "code", codes.Code(ticket.GetFailure().GetCode()), codes.DeadlineExceeded)
		wantMention(t, ticket.GetFailure().GetMessage(), limit)
	}
}

func TestStalledAttemptKeepsItsStack(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t), HeartbeatTimeout: 500 * time.Millisecond})
	ticket := r.await(r.run("k"), retrying)
	wantOutcomes(t, ticket, "stalled")
	wantMention(t, ticket.GetAttempts()[0].GetStack(), "(*servant).Run", "rig_servant_test.go:")
}

func TestAnotherProcessSendsAStalledCallAgain(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, CallbackTimeout: time.Second}, unhurried)
		h := r.started("k")
		h.fail(ErrDeferred)
		r.awaitThat(h.TicketID, "past its handler", func(ticket *activev1.Ticket) bool {
			return ticket.GetWaitingFor() != activev1.Wait_WAIT_UNSPECIFIED
		})
		r.stop()

		// The wait keeps the timeout that it began with.
		r = start(t, Config{Store: store, CallbackTimeout: time.Hour})
		wantOutcomes(t, r.await(h.TicketID, retrying), "stalled")
		r.retry(h.TicketID)
		wantEqual(t, "attempt", r.nextIs(h.TicketID).Number, 2)
	})
}
