package service

import (
	"context"

	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// Validate implements active.Validator.
func (s *servant) Validate(ctx context.Context, _ string, request proto.Message) error {
	// A replica of the first release would drop these fields, and serve the wrong order.
	var usesNewFields bool
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		if err := orderspec.CheckFields(request); err != nil {
			return err
		}
		orderspec.Normalize(request)
		usesNewFields = request.GetOrderNumber() != "" || request.GetPayload() != nil
	case *ordersv1.FindOrderDetailsRequest:
		key, err := orderspec.Key(request)
		if err != nil {
			return err
		}
		request.OrderId, request.OrderNumber = orderspec.NumberFields(key)
		usesNewFields = request.GetOrderNumber() != ""
	}
	if usesNewFields {
		return s.runtime.Upgrade(ctx)
	}
	return nil
}
