package active

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type poolService struct {
	activev1.UnimplementedPoolServiceServer
	*Runtime
}

func (s *poolService) GetPool(ctx context.Context, _ *activev1.GetPoolRequest) (*activev1.Pool, error) {
	return s.describe(ctx)
}

func (s *poolService) PausePool(ctx context.Context, _ *activev1.PausePoolRequest) (*activev1.Pool, error) {
	return s.setPaused(ctx, true)
}

func (s *poolService) ResumePool(ctx context.Context, _ *activev1.ResumePoolRequest) (*activev1.Pool, error) {
	return s.setPaused(ctx, false)
}

func (s *poolService) setPaused(ctx context.Context, paused bool) (*activev1.Pool, error) {
	if err := s.queue.SetPaused(ctx, paused); err != nil {
		return nil, s.rpcError(ctx, err)
	}
	s.config.Logger.Info("pool switched", "paused", paused)
	return s.describe(ctx)
}

func (s *poolService) describe(ctx context.Context) (*activev1.Pool, error) {
	stats, err := s.store.Stats(ctx)
	if err != nil {
		return nil, s.rpcError(ctx, err)
	}
	status, succeeded := s.queue.Status()
	pool := &activev1.Pool{
		Node: s.config.Node, Paused: stats.Paused,
		Succeeded: succeeded, Replaced: status.Replaced, Abandoned: int64(status.Abandoned),
	}
	for _, counts := range stats.Tally {
		pool.Queued += counts.Queued + counts.Scheduled
		pool.Running += counts.Running + counts.Awaiting
		pool.Retrying += counts.Retrying
	}
	for _, w := range status.Workers {
		worker := &activev1.Worker{Number: w.Number, TicketId: w.Task}
		if w.Task != "" {
			worker.StartTime, worker.HeartbeatTime = timestamppb.New(w.Started), timestamppb.New(w.Heartbeat)
		}
		pool.Workers = append(pool.Workers, worker)
	}
	return pool, nil
}
