package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// Annotate implements active.Annotator.
func (*servant) Annotate(method string) active.Fields {
	if method != orderMethod {
		return active.Fields{}
	}
	return active.Fields{Priority: "priority", Person: "customer"}
}

// Validate implements active.Validator.
func (s *servant) Validate(ctx context.Context, _ string, request proto.Message) error {
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		if err := orderspec.CheckFields(request); err != nil {
			return err
		}
		orderspec.Normalize(request)
		return s.checkUnlessStored(ctx, request)
	case *ordersv1.FindOrderDetailsRequest:
		key, err := orderspec.Key(request)
		if err != nil {
			return err
		}
		request.OrderId, request.OrderNumber = orderspec.NumberFields(key)
	}
	return nil
}

// checkUnlessStored applies the checks for new orders. It reads the store only for an order that fails them.
func (s *servant) checkUnlessStored(ctx context.Context, order *ordersv1.OrderRequest) error {
	refusal := orderspec.CheckNew(order)
	if refusal == nil {
		return nil
	}
	key, _ := orderspec.Key(order) // CheckFields has passed it.
	if _, err := s.runtime.Find(ctx, orderMethod, key); status.Code(err) != codes.NotFound {
		return err
	}
	return refusal
}
