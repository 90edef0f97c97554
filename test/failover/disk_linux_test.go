//go:build integration

package failover

import (
	"context"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
)

func TestAHangingDiskIsAnOutageLikeAnyOther(t *testing.T) {
	t.Parallel()
	r := start(t, newSQLitePath(t))
	r.pause()
	r.place(largeOrder(1))
	mend := testenv.DelaySyscall(t, r.PID(), "fdatasync", 30*time.Minute)

	// The first of these calls is in the commit that hangs, and the others come after it.
	ctx := within(t, 2*patience)
	wantOutage(t, "Order", errorOf(r.Order(ctx, smallOrder(2))))
	wantOutage(t, "a later Order", errorOf(r.Order(ctx, smallOrder(3))))
	wantOutage(t, "CancelOrder", errorOf(r.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 1})))
	wantOutage(t, "PausePool", errorOf(r.PausePool(ctx, nil)))
	limit := &activev1.Limit{Method: ordersv1.OrderService_Order_FullMethodName, MaxRunning: 1}
	wantOutage(t, "SetLimit", errorOf(r.SetLimit(ctx, &activev1.SetLimitRequest{Limit: limit})))
	if ready, up := r.ready(), r.metric("orderd_store_up"); ready || up != 0 {
		t.Errorf("ready is %v and orderd_store_up is %v, want false and 0", ready, up)
	}

	const resident, allowed = "process_resident_memory_bytes", 128 << 20
	before := r.metric(resident)
	abandonCalls(t, r)
	if growth := r.metric(resident) - before; growth > allowed {
		t.Errorf("abandoned calls grew the process by %.0f MiB, want at most %d", growth/(1<<20), allowed>>20)
	}

	mend()
	eventually(t, "the store is back", func() bool { return r.ready() && r.metric("orderd_store_up") == 1 })
	r.place(smallOrder(2))
	r.resume()
	r.awaitState(succeeded, 2)
}

// abandonCalls makes calls that would hold 250 MiB if they were kept, and soon gives up on each.
func abandonCalls(t *testing.T, r *replica) {
	var callers sync.WaitGroup
	for caller := range int64(10) {
		callers.Go(func() {
			order := largeOrder(100 + caller)
			for i := range 100 {
				ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
				var err error
				if i%2 == 0 {
					_, err = r.Order(ctx, order)
				} else {
					_, err = r.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 1})
				}
				cancel()
				if !unanswered(err) {
					t.Errorf("a call got %v while the disk hangs", status.Convert(err))
					return
				}
			}
		})
	}
	callers.Wait()
}

func wantOutage(t *testing.T, call string, err error) {
	t.Helper()
	answer := status.Convert(err)
	for _, detail := range answer.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetReason() == "STORE_UNAVAILABLE" && answer.Code() == codes.Unavailable {
			return
		}
	}
	t.Errorf("%s got %v, want UNAVAILABLE with STORE_UNAVAILABLE", call, answer)
}
