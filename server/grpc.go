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
	"github.com/orderd/orderd/server/internal/budget"
)

// Limits of both ports.
const (
	maxHeaderBytes   = 32 << 10
	handshakeTimeout = 5 * time.Second
)

const (
	// grpcStopTimeout is how long last replies get to leave a server that has drained.
	grpcStopTimeout = 400 * time.Millisecond
	// maxStreams lets one connection hold 10,000 watches and still make calls.
	maxStreams = 16 << 10
	// streamWorkers keep the stacks that they have grown, which a new goroutine
	// would grow again for every call. More calls than this get goroutines.
	streamWorkers = 256
)

func newCallMetrics(registry prometheus.Registerer) *grpcprom.ServerMetrics {
	metrics := grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram(
		grpcprom.WithHistogramBuckets(prometheus.ExponentialBuckets(0.00025, 4, 10)),
	))
	registry.MustRegister(metrics)
	return metrics
}

// newGRPC returns a server of all services, behind the interceptors and limits
// that every caller passes.
func (s *server) newGRPC(options ...grpc.ServerOption) (*budget.Server, error) {
	g := budget.NewServer(append(s.grpcOptions(), options...)...)
	if s.tokens != nil {
		g.BeforeRequest = s.tokens.Screen
	}
	if err := s.runtime.Mount(g); err != nil {
		g.Stop()
		return nil, err
	}
	grpc_health_v1.RegisterHealthServer(g, s.health)
	reflection.Register(g)
	s.callMetrics.InitializeMetrics(g)
	return g, nil
}

func (s *server) grpcOptions() []grpc.ServerOption {
	chain := newChain(s.callMetrics, s.log, s.tokens)
	options := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(chain.unary...),
		grpc.ChainStreamInterceptor(chain.stream...),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		// A fixed window spares the pings that would measure the link.
		grpc.StaticConnWindowSize(4 << 20),
	}
	if s.traces != nil {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler(
			otelgrpc.WithTracerProvider(s.traces),
			otelgrpc.WithPropagators(propagation.TraceContext{}),
			// Probes and the dashboard poll these all day.
			otelgrpc.WithFilter(filters.None(filters.HealthCheck(), filters.FullMethodName(activev1.PoolService_GetPool_FullMethodName))),
		)))
	}
	return options
}

// portOptions are what the gRPC port needs because its callers are on a network.
func (s *server) portOptions() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.NumStreamWorkers(streamWorkers),
		// A watch can be quiet for hours: let clients ping, and find dead ones.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
	}
	if s.tls != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.tls)))
	}
	return options
}

// serveGRPC is Serve, to which a stop that came first is no error.
func serveGRPC(g *budget.Server, listener net.Listener) error {
	if err := g.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// grpcActor serves until it is interrupted. From then on it takes no new calls, and
// cuts off those still open shortly after the runtime has drained: a client
// that has stopped reading would hold a graceful stop for ever.
func grpcActor(g *budget.Server, listener net.Listener, drained <-chan struct{}) (execute func() error, interrupt func(error)) {
	stopping, closeHandshakes := context.WithCancel(context.Background())
	execute = func() error { return serveGRPC(g, handshakeCloser{listener, stopping}) }
	interrupt = func(error) {
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			g.GracefulStop()
		}()
		<-drained
		select {
		case <-stopped:
		case <-time.After(grpcStopTimeout):
		}
		closeHandshakes()
		g.Stop()
		<-stopped
	}
	return execute, interrupt
}

// handshakeCloser closes, when stopping ends, the connections young enough to be
// in their handshake. Even [grpc.Server.Stop] waits for those.
type handshakeCloser struct {
	net.Listener
	stopping context.Context
}

func (l handshakeCloser) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	keepOpen := context.AfterFunc(l.stopping, func() { _ = conn.Close() })
	time.AfterFunc(handshakeTimeout, func() { keepOpen() })
	return conn, nil
}
