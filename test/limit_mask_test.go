package test

import (
	"testing"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestSetLimitWithoutAMaskEndsNoPause(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := stubsOf(t, harness.Start(t, "--store", store, "--no-backend").Conn())
		limit := &activev1.Limit{Method: ordersv1.OrderService_Order_FullMethodName, Scope: &activev1.Limit_Group{Group: "bigco"}, Paused: true}
		request := &activev1.SetLimitRequest{Limit: limit}
		noError(t, onlyError(s.SetLimit(s.ctx, request)))

		limit.Paused, limit.MaxRunning = false, 2
		wantFailedPrecondition(t, onlyError(s.SetLimit(s.ctx, request)), "PAUSED", "update_mask")
		request.UpdateMask = &fieldmaskpb.FieldMask{Paths: []string{"max_running"}}
		pool, err := s.SetLimit(s.ctx, request)
		if got := pool.GetLimits(); len(got) != 1 || !got[0].GetPaused() || got[0].GetMaxRunning() != 2 {
			t.Errorf("the limits are %v (%v), want the pause and the new bound", got, err)
		}
	})
}
