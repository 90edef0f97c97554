package server

import (
	"context"
	"math"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/server/internal/budget"
)

// inProcess is how the HTTP port calls the services: as a gRPC client, which
// shows its caller's token and passes the same interceptors as any other.
//
// It has a gRPC server of its own, for two reasons. Its connection never leaves
// the process, so it needs no TLS, whatever the ports require. And it must go on
// answering during a drain, when the gRPC port already refuses new calls.
type inProcess struct {
	*grpc.ClientConn
	server   *budget.Server
	listener net.Listener
}

func (s *server) newInProcess() (*inProcess, error) {
	server, err := s.newGRPC()
	if err != nil {
		return nil, err
	}
	pipe := bufconn.Listen(64 << 10)
	conn, err := grpc.NewClient("passthrough:///orderd",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			return fault.InWords(invoke(ctx, method, request, reply, conn, options...))
		}),
		// GetPool lists every worker, which can take more than the default 4 MiB.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		// This much of a stream waits here while its HTTP caller does not read. By default it could grow to 16 MiB.
		grpc.WithStaticStreamWindowSize(64<<10),
		grpc.WithStaticConnWindowSize(4<<20),
	)
	return &inProcess{conn, server, s.budget.ListenInProcess(pipe)}, err
}

func (p *inProcess) actor() (execute func() error, interrupt func(error)) {
	execute = func() error { return serveGRPC(p.server, p.listener) }
	interrupt = func(error) {
		_ = p.Close()
		p.server.Stop()
	}
	return execute, interrupt
}
