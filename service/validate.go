package service

import (
	"context"

	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// Validate implements active.Validator.
func (s *servant) Validate(_ context.Context, _ string, request proto.Message) error {
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		if err := orderspec.CheckFields(request); err != nil {
			return err
		}
		orderspec.Normalize(request)
	case *ordersv1.FindOrderDetailsRequest:
		key, err := orderspec.Key(request)
		if err != nil {
			return err
		}
		request.OrderId, request.OrderNumber = orderspec.NumberFields(key)
	}
	return nil
}
