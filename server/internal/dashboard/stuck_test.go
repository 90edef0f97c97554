package dashboard

import (
	"context"
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// cancelledOrders is a store that has no others, and is too busy for a list by finish time.
type cancelledOrders struct {
	ordersv1.OrderServiceClient
	orders []*ordersv1.OrderDetails
}

func (c cancelledOrders) ListOrders(_ context.Context, request *ordersv1.ListOrdersRequest, _ ...grpc.CallOption) (*ordersv1.ListOrdersResponse, error) {
	switch {
	case request.GetFinishedSince() != nil:
		return nil, errors.New("this list reads every order that has finished since then")
	case request.GetStatus() == ordersv1.Status_STATUS_CANCELLED:
		return &ordersv1.ListOrdersResponse{Orders: c.orders}, nil
	default:
		return new(ordersv1.ListOrdersResponse), nil
	}
}

func TestOtherReplicasExpiriesAreFoundWhateverTheTraffic(t *testing.T) {
	before := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(-d)) }
	d := &Dashboard{api: api{OrderServiceClient: cancelledOrders{orders: []*ordersv1.OrderDetails{
		{ExpireTime: before(time.Hour), FinishTime: before(time.Minute)},
		{ExpireTime: before(time.Hour), FinishTime: before(2 * lately)},
		{ExpireTime: before(time.Second), FinishTime: before(time.Minute)},
		{FinishTime: before(time.Minute)},
	}}}}
	found, err := d.readStuck(t.Context(), nil)
	check(t, err)
	if found.expired != 1 {
		t.Errorf("%d orders count as lately expired, want the first alone", found.expired)
	}
}
