// Package peer holds the servers that orderd is compared with. Each answers
// Order, and tells how many orders it has finished in GetPool, so that one load
// client drives them all.
package peer

import (
	"context"
	"net"
	"runtime"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// Noop is a gRPC server that does nothing: the limit for any queue behind the RPC.
type Noop struct {
	Listen  string `required:""`
	Untuned bool   // grpc-go and the collector as they come
}

// Run serves until ctx ends.
func (n Noop) Run(ctx context.Context) error {
	s := server{untuned: n.Untuned}
	s.accept = func(context.Context, *ordersv1.OrderRequest) error {
		s.finished.Add(1)
		return nil
	}
	return s.serve(ctx, n.Listen)
}

type server struct {
	ordersv1.UnimplementedOrderServiceServer
	activev1.UnimplementedPoolServiceServer

	accept   func(context.Context, *ordersv1.OrderRequest) error
	finished atomic.Int64
	untuned  bool
}

func (s *server) Order(ctx context.Context, order *ordersv1.OrderRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.accept(ctx, order)
}

func (s *server) GetPool(context.Context, *activev1.GetPoolRequest) (*activev1.Pool, error) {
	return &activev1.Pool{Succeeded: s.finished.Load()}, nil
}

func (s *server) serve(ctx context.Context, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	var options []grpc.ServerOption
	if !s.untuned {
		// orderd's tuning of the collector and the transport, which is no merit of its queue.
		defer runtime.KeepAlive(make([]byte, 32<<20))
		options = append(options, grpc.NumStreamWorkers(256), grpc.StaticStreamWindowSize(64<<10), grpc.StaticConnWindowSize(4<<20))
	}
	rpc := grpc.NewServer(options...)
	ordersv1.RegisterOrderServiceServer(rpc, s)
	activev1.RegisterPoolServiceServer(rpc, s)
	defer context.AfterFunc(ctx, rpc.Stop)()
	return rpc.Serve(listener)
}
