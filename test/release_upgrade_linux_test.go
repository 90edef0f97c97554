package test

import (
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// The release looks at the store's schema only when it starts, so the database has to refuse it.
func TestAReleaseThatWasFrozenDuringTheUpgradeWritesNothing(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := startSoloWorker(t, harness.StartReleased, store)
	orphan := old.order(1)
	request := old.nextRequest(orphan)
	current := startSoloWorker(t, harness.Start, store)

	noError(t, syscall.Kill(old.server.PID(), syscall.SIGSTOP))
	current.scheduleOnceUpgraded(2)
	current.watchUntil(orphan, activev1.State_STATE_RETRYING)
	current.nextRequest(current.order(3)) // The release now has the only free worker.
	current.retry(orphan)
	const contents = `SELECT concat_ws('/', paused, (SELECT sum(revision) FROM orderd_live), (SELECT count(*) FROM orderd_outcomes)) FROM orderd_settings`
	before := testenv.Query[string](t, store, contents)

	request.confirm()
	noError(t, syscall.Kill(old.server.PID(), syscall.SIGCONT))
	for call, err := range map[string]error{
		"Order":        onlyError(old.tryOrder(4)),
		"CancelOrder":  onlyError(old.CancelOrder(old.ctx, &ordersv1.CancelOrderRequest{OrderId: 2})),
		"CancelTicket": onlyError(old.CancelTicket(old.ctx, &activev1.CancelTicketRequest{Id: orphan})),
		"PausePool":    onlyError(old.PausePool(old.ctx, nil)),
	} {
		if status.Code(err) != codes.Unavailable {
			t.Errorf("%s on the release: %v, want UNAVAILABLE", call, err)
		}
	}
	old.server.AwaitLog("needs a newer orderd")
	if testenv.Query[bool](t, store, `SELECT EXISTS (SELECT FROM orderd_leases WHERE schema = 1 AND expires > now())`) {
		t.Error("the release has renewed its lease")
	}
	if after := testenv.Query[string](t, store, contents); after != before || len(old.backend.requests) > 0 {
		t.Errorf("the release has sent %d orders, and the store has gone from %s to %s", len(old.backend.requests), before, after)
	}
}
