package service

import (
	"context"

	"google.golang.org/protobuf/types/known/durationpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/event"
)

func (s *servant) FetchWork(ctx context.Context, request *ordersv1.FetchWorkRequest) (*ordersv1.FetchWorkResponse, error) {
	held, err := s.runtime.Fetch(ctx, orderMethod, request)
	if err != nil {
		return nil, err
	}
	response := &ordersv1.FetchWorkResponse{}
	for _, piece := range held {
		work := &ordersv1.Work{Type: event.Fulfill, Data: orderOf(piece.Call), HeartbeatTimeout: durationpb.New(piece.HeartbeatTimeout)}
		if work.GetData().GetUndoesWorkId() != "" {
			work.Type = event.Undo
		}
		response.Work = append(response.Work, work)
	}
	return response, nil
}
