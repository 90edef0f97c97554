package service

import (
	"context"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

func (s *servant) AmendOrder(ctx context.Context, request *ordersv1.AmendOrderRequest) (*ordersv1.OrderDetails, error) {
	if request.GetOrder() == nil {
		return nil, fault.Field("order", "is required")
	}
	return reply(onOrder(request.GetOrder(), func(string) (active.Call, error) {
		return s.runtime.Amend(ctx, orderMethod, active.Amendment{
			Request: request.GetOrder(), Force: request.GetForce(), Amendments: request.AmendCount, Reason: request.GetReason(),
		})
	}))
}
