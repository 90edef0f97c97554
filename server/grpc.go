package server

import (
	"context"
	"errors"
	"net"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Limits of both ports.
const (
	maxRequestBytes  = 256 << 10
	maxHeaderBytes   = 32 << 10
	handshakeTimeout = 5 * time.Second
)

const (
	// farewell is how long last replies get to leave a server that has drained.
	farewell = 400 * time.Millisecond
	// maxStreams lets one connection hold 10,000 watches and still make calls.
	maxStreams = 16 << 10
	// streamWorkers keep the stacks that they have grown, which a new goroutine
	// would grow again for every call. More calls than this get goroutines.
	streamWorkers = 256
)

// grpcServer remembers the runtime's own services, for the dashboard to call.
type grpcServer struct {
	*grpc.Server
	tickets activev1.TicketServiceServer
	pool    activev1.PoolServiceServer
}

func (s *server) newGRPC() (*grpcServer, error) {
	metrics := grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram(
		grpcprom.WithHistogramBuckets(prometheus.ExponentialBuckets(0.00025, 4, 10)),
	))
	s.metrics.MustRegister(metrics)
	g := &grpcServer{Server: grpc.NewServer(s.grpcOptions(metrics)...)}
	if err := s.runtime.Mount(g); err != nil {
		g.Stop()
		return nil, err
	}
	grpc_health_v1.RegisterHealthServer(g, s.health)
	reflection.Register(g)
	metrics.InitializeMetrics(g)
	return g, nil
}

func (s *server) grpcOptions(metrics *grpcprom.ServerMetrics) []grpc.ServerOption {
	chain := newChain(metrics, s.log, s.tokens)
	options := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(chain.unary...),
		grpc.ChainStreamInterceptor(chain.stream...),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.NumStreamWorkers(streamWorkers),
		// Fixed windows spare the pings that would measure the link.
		grpc.StaticStreamWindowSize(64 << 10),
		grpc.StaticConnWindowSize(4 << 20),
		// A watch can be quiet for hours: let clients ping, and find dead ones.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
	}
	if s.tls != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.tls)))
	}
	if s.traces != nil {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler(
			otelgrpc.WithTracerProvider(s.traces),
			otelgrpc.WithPropagators(propagation.TraceContext{}),
			otelgrpc.WithFilter(filters.Not(filters.HealthCheck())),
		)))
	}
	return options
}

// RegisterService implements [grpc.ServiceRegistrar].
func (g *grpcServer) RegisterService(desc *grpc.ServiceDesc, impl any) {
	switch desc.ServiceName {
	case activev1.TicketService_ServiceDesc.ServiceName:
		g.tickets = impl.(activev1.TicketServiceServer)
	case activev1.PoolService_ServiceDesc.ServiceName:
		g.pool = impl.(activev1.PoolServiceServer)
	}
	g.Server.RegisterService(desc, impl)
}

// actor serves until it is interrupted. From then on it takes no new calls, and
// cuts off those still open shortly after the runtime has drained: a client
// that has stopped reading would hold a graceful stop for ever.
func (g *grpcServer) actor(listener net.Listener, drained <-chan struct{}) (execute func() error, interrupt func(error)) {
	cut, cutOff := context.WithCancel(context.Background())
	execute = func() error {
		if err := g.Serve(handshakeCutter{listener, cut}); !errors.Is(err, grpc.ErrServerStopped) {
			return err
		}
		return nil
	}
	interrupt = func(error) {
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			g.GracefulStop()
		}()
		<-drained
		select {
		case <-stopped:
		case <-time.After(farewell):
		}
		cutOff()
		g.Stop()
		<-stopped
	}
	return execute, interrupt
}

// handshakeCutter closes, when cut ends, the connections young enough to be in
// their handshake. Even [grpc.Server.Stop] waits for those.
type handshakeCutter struct {
	net.Listener
	cut context.Context
}

func (l handshakeCutter) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	spare := context.AfterFunc(l.cut, func() { _ = conn.Close() })
	time.AfterFunc(handshakeTimeout, func() { spare() })
	return conn, nil
}
