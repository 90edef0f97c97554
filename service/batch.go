package service

import (
	"context"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

func (s *servant) OrderBatch(ctx context.Context, request *ordersv1.OrderBatchRequest) (*ordersv1.OrderBatchResponse, error) {
	if err := orderspec.CheckBatchSize(len(request.GetOrders())); err != nil {
		return nil, err
	}
	orders := make([]proto.Message, len(request.GetOrders()))
	for i, order := range request.GetOrders() {
		orders[i] = order
	}
	response := &ordersv1.OrderBatchResponse{Results: make([]*ordersv1.OrderResult, len(orders))}
	for i, submission := range s.runtime.Submit(ctx, orderMethod, orders) {
		response.Results[i] = batchResultOf(submission)
	}
	return response, nil
}

func batchResultOf(submission active.Submission) *ordersv1.OrderResult {
	if submission.Err == nil {
		return &ordersv1.OrderResult{TicketId: submission.TicketID, Cancelled: submission.Cancelled}
	}
	refusal := status.Convert(submission.Err)
	result := &ordersv1.OrderResult{
		Failure: &activev1.Failure{Code: int32(refusal.Code()), Message: refusal.Message()},
		Reason:  fault.ReasonOf(submission.Err),
	}
	if pause, again := fault.Pause(submission.Err); again {
		result.RetryDelay = durationpb.New(pause)
	}
	return result
}
