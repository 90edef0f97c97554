// Package service is the servant behind OrderService.
//
// An order is its Order call: the runtime keeps that call for ever, with the
// receipt as its result, so there is no second record to fall out of step.
package service

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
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
	order.AmendCount, order.WorkId, order.Backend = int32(attempt.Amendments), attempt.WorkID, attempt.Backend
	showSteps(order, attempt.Steps)
	receipt, err := s.perform(ctx, order)
	active.SetResult(ctx, resultOf(receipt))
	return nil, err
}

func (s *servant) FindOrderDetails(ctx context.Context, request *ordersv1.FindOrderDetailsRequest) (*activev1.Ticket, error) {
	call, err := onOrder(request, func(key string) (active.Call, error) {
		call, err := s.runtime.Find(ctx, orderMethod, key)
		if err == nil && cameAfter(call, active.Current(ctx).Accepted) {
			err = notFound(key)
		}
		return call, err
	})
	if err != nil {
		return nil, err
	}
	order := orderOf(call)
	if call.State == active.Succeeded && !call.Erased { // The backend's details would bring personal data back.
		details, err := s.backend.Details(ctx, orderOf(call))
		if err != nil {
			return nil, err
		}
		order.Details = text.Clip(details, text.MaxReply)
	}
	active.SetResult(ctx, order)
	return nil, nil
}

// cameAfter reports whether an order was accepted after the lookup that is running.
// The calls ahead of a lookup have finished, so an order that is still queued either
// came after it or has been reopened.
func cameAfter(order active.Call, lookup time.Time) bool {
	ticket := order.Ticket
	return order.State == active.Queued && (ticket.GetRevision() == 1 || ticket.GetCreateTime().AsTime().After(lookup))
}

func (s *servant) GetOrder(ctx context.Context, request *ordersv1.GetOrderRequest) (*ordersv1.OrderDetails, error) {
	return reply(onOrder(request, func(key string) (active.Call, error) { return s.runtime.Find(ctx, orderMethod, key) }))
}

func (s *servant) CancelOrder(ctx context.Context, request *ordersv1.CancelOrderRequest) (*ordersv1.OrderDetails, error) {
	return reply(onOrder(request, func(key string) (active.Call, error) {
		return s.runtime.Cancel(ctx, orderMethod, key, active.Cancellation{Force: request.GetForce(), Reason: request.GetReason()})
	}))
}

func (s *servant) CompleteOrder(ctx context.Context, request *ordersv1.CompleteOrderRequest) (*ordersv1.OrderDetails, error) {
	answer := active.Answer{WorkID: request.GetWorkId(), Amendments: request.AmendCount}
	switch request.GetAnswer().(type) {
	case *ordersv1.CompleteOrderRequest_Receipt:
		answer.Result, answer.Summary = resultOf(request.GetReceipt()), "confirmed with the receipt "+request.GetReceipt()
	case *ordersv1.CompleteOrderRequest_Rejection:
		reason := cmp.Or(request.GetRejection(), "rejected by the backend")
		answer.Rejection, answer.Summary = status.Error(codes.FailedPrecondition, reason), "rejected with the reason "+reason
	case *ordersv1.CompleteOrderRequest_Failure:
		failure := active.Failure{Attempt: request.GetAttemptCount(), WorkID: request.GetWorkId(), Reason: cmp.Or(request.GetFailure(), "the backend failed")}
		return reply(onOrder(request, func(key string) (active.Call, error) { return s.runtime.Fail(ctx, orderMethod, key, failure) }))
	default:
		return nil, fault.Field("answer", "is required: set receipt, rejection or failure")
	}
	return reply(onOrder(request, func(key string) (active.Call, error) { return s.runtime.Complete(ctx, orderMethod, key, answer) }))
}

func (s *servant) HeartbeatOrder(ctx context.Context, request *ordersv1.HeartbeatOrderRequest) (*ordersv1.OrderDetails, error) {
	return reply(onOrder(request, func(key string) (active.Call, error) {
		return s.runtime.Beat(ctx, orderMethod, key, active.Pulse{WorkID: request.GetWorkId(), Attempt: request.GetAttemptCount(), Note: request.GetProgress()})
	}))
}

func (s *servant) ListOrders(ctx context.Context, request *ordersv1.ListOrdersRequest) (*ordersv1.ListOrdersResponse, error) {
	query := active.Query{
		Method: orderMethod, Group: request.GetAccount(), States: statesOf(request.GetStatus()),
		Person: request.GetCustomer(), Backend: request.GetBackend(), WaitingFor: request.GetWaitingFor(),
		Until: request.GetUntil(), FinishedSince: request.GetFinishedSince(), FinishedUntil: request.GetFinishedUntil(),
	}
	if query.States == nil && request.GetStatus() != ordersv1.Status_STATUS_UNSPECIFIED {
		return nil, fault.Field("status", "is not a known status")
	}
	if query.Group != "" {
		if err := orderspec.CheckName("account", query.Group); err != nil {
			return nil, err
		}
	}
	if request.Customer != nil { // An empty one must not select everybody's orders, which may be for an erasure.
		if err := orderspec.CheckCustomer(query.Person); err != nil {
			return nil, err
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
func onOrder(request orderspec.Named, do func(key string) (active.Call, error)) (active.Call, error) {
	key, err := orderspec.Key(request)
	if err != nil {
		return active.Call{}, err
	}
	call, err := do(key)
	if status.Code(err) == codes.NotFound {
		err = notFound(key)
	}
	return call, err
}

func reply(call active.Call, err error) (*ordersv1.OrderDetails, error) {
	if err != nil {
		return nil, err
	}
	return orderOf(call), nil
}

func resultOf(receipt string) *wrapperspb.StringValue {
	return wrapperspb.String(text.Clip(receipt, text.MaxReply))
}

func notFound(key string) error {
	return fault.New(codes.NotFound, "ORDER_NOT_FOUND", "there is no order %s", key)
}
