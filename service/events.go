package service

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

func (s *servant) ListOrderEvents(ctx context.Context, request *ordersv1.ListOrderEventsRequest) (*ordersv1.ListOrderEventsResponse, error) {
	events, next, err := s.runtime.Events(ctx, orderMethod, request)
	if err != nil {
		return nil, err
	}
	response := &ordersv1.ListOrderEventsResponse{NextCursor: next}
	for _, event := range events {
		response.Events = append(response.Events, eventOf(event))
	}
	return response, nil
}

func (s *servant) WatchOrderEvents(request *ordersv1.WatchOrderEventsRequest, stream grpc.ServerStreamingServer[ordersv1.OrderEvent]) error {
	for event, err := range s.runtime.Follow(stream.Context(), orderMethod, request.GetCursor()) {
		if err == nil {
			err = stream.Send(eventOf(event))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Notify has deliver run for each order event, until it returns no error.
// [active.Runtime.Subscribe] says what is promised, and what a nil deliver does. Call it before the runtime runs.
func Notify(ctx context.Context, runtime *active.Runtime, deliver func(context.Context, *ordersv1.OrderEvent) error) error {
	if deliver == nil {
		return runtime.Subscribe(ctx, orderspec.NotificationMethod, orderMethod, nil)
	}
	return runtime.Subscribe(ctx, orderspec.NotificationMethod, orderMethod, func(ctx context.Context, event active.Event) error {
		return deliver(ctx, eventOf(event))
	})
}

func eventOf(event active.Event) *ordersv1.OrderEvent {
	return &ordersv1.OrderEvent{Cursor: event.Cursor, Status: statuses[event.State], Time: timestamppb.New(event.Time), Reason: event.Reason, Order: orderOf(event.Call)}
}
