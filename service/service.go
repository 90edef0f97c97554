// Package service is the servant behind OrderService.
//
// An order is its Order call: the runtime keeps that call for ever, with the
// receipt as its result, so there is no second record to fall out of step.
package service

import (
	"context"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

const orderMethod = ordersv1.OrderService_Order_FullMethodName

// New returns the servant, which must be registered with the same runtime.
func New(runtime *active.Runtime, backend Backend) ordersv1.OrderServiceServer {
	return &servant{runtime: runtime, backend: backend}
}

type servant struct {
	ordersv1.UnimplementedOrderServiceServer
	runtime *active.Runtime
	backend Backend
}

func (s *servant) Order(ctx context.Context, request *ordersv1.OrderRequest) (*emptypb.Empty, error) {
	order, attempt := detailsOf(request), active.Current(ctx)
	order.Status = ordersv1.Status_STATUS_PROCESSING
	order.TicketId, order.AttemptCount, order.CreateTime = attempt.TicketID, int32(attempt.Number), timestamppb.New(attempt.Accepted)
	receipt, err := s.backend.Fulfill(ctx, order)
	active.SetResult(ctx, wrapperspb.String(text.Clip(receipt, text.MaxReply)))
	return nil, err
}

func (s *servant) FindOrderDetails(ctx context.Context, request *ordersv1.FindOrderDetailsRequest) (*activev1.Ticket, error) {
	call, err := onOrder(ctx, request.GetOrderId(), s.runtime.Find)
	if err != nil {
		return nil, err
	}
	// Calls ahead of this one have finished, so an untouched order came after it.
	if call.State == active.Queued && call.Ticket.GetRevision() == 1 {
		return nil, notFound(request.GetOrderId())
	}
	order := orderOf(call)
	if call.State == active.Succeeded {
		details, err := s.backend.Details(ctx, orderOf(call))
		if err != nil {
			return nil, err
		}
		order.Details = text.Clip(details, text.MaxReply)
	}
	active.SetResult(ctx, order)
	return nil, nil
}

func (s *servant) GetOrder(ctx context.Context, request *ordersv1.GetOrderRequest) (*ordersv1.OrderDetails, error) {
	call, err := onOrder(ctx, request.GetOrderId(), s.runtime.Find)
	if err != nil {
		return nil, err
	}
	return orderOf(call), nil
}

func (s *servant) CancelOrder(ctx context.Context, request *ordersv1.CancelOrderRequest) (*ordersv1.OrderDetails, error) {
	call, err := onOrder(ctx, request.GetOrderId(), s.runtime.Withdraw)
	if err != nil {
		return nil, err
	}
	return orderOf(call), nil
}

func (s *servant) ListOrders(ctx context.Context, request *ordersv1.ListOrdersRequest) (*ordersv1.ListOrdersResponse, error) {
	query := active.Query{Method: orderMethod, Group: request.GetAccount(), States: statesOf(request.GetStatus())}
	if query.States == nil && request.GetStatus() != ordersv1.Status_STATUS_UNSPECIFIED {
		return nil, fault.Field("status", "is not a known status")
	}
	if query.Group != "" {
		if problem := nameProblem(query.Group); problem != "" {
			return nil, fault.Field("account", "%s", problem)
		}
	}
	calls, next, err := s.runtime.List(ctx, query, request)
	if err != nil {
		return nil, err
	}
	response := &ordersv1.ListOrdersResponse{NextPageToken: next}
	for _, call := range calls {
		response.Orders = append(response.Orders, orderOf(call))
	}
	return response, nil
}

// onOrder applies one of the runtime's operations to the call that is an order.
func onOrder(ctx context.Context, id int64, do func(ctx context.Context, method, key string) (active.Call, error)) (active.Call, error) {
	if err := checkOrderID(id); err != nil {
		return active.Call{}, err
	}
	call, err := do(ctx, orderMethod, strconv.FormatInt(id, 10))
	if status.Code(err) == codes.NotFound {
		err = notFound(id)
	}
	return call, err
}

func notFound(id int64) error {
	return fault.New(codes.NotFound, "ORDER_NOT_FOUND", "there is no order %d", id)
}
