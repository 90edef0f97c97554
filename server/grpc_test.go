package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/orderd/orderd/server/internal/budget"
)

// inBubble is the production gRPC server without the runtime, on connections in
// memory so that it can run under synctest.
type inBubble struct {
	*bufconn.Listener
	client healthv1.HealthClient
	stop   func()
}

func serveInBubble(t *testing.T, log *slog.Logger, service healthv1.HealthServer) inBubble {
	s := newServer(Config{Logger: log})
	g := budget.NewServer(append(s.grpcOptions(), s.portOptions()...)...)
	healthv1.RegisterHealthServer(g, service)
	listener, drained, result := bufconn.Listen(64<<10), make(chan struct{}), make(chan error)
	close(drained)
	execute, interrupt := grpcActor(g, s.budget.Listen(listener, 10), drained)
	go func() { result <- execute() }()

	conn, err := grpc.NewClient("passthrough:///memory",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}),
	)
	must(t, err)
	return inBubble{listener, healthv1.NewHealthClient(conn), func() {
		interrupt(nil)
		must(t, errors.Join(<-result, conn.Close()))
	}}
}

func TestAQuietWatchOutlivesItsPings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health := newHealth(func() error { return nil })
		server := serveInBubble(t, slog.New(slog.DiscardHandler), health)
		defer server.stop()
		watch, err := server.client.Watch(t.Context(), nil)
		must(t, err)
		_, err = watch.Recv()
		must(t, err)

		time.Sleep(time.Hour)
		health.turnOff()
		if update, err := watch.Recv(); update.GetStatus() != healthv1.HealthCheckResponse_NOT_SERVING {
			t.Errorf("after an hour: %v, %v", update, err)
		}
	})
}

// flooding sends until its reader's window is full, and then stays blocked.
type flooding struct {
	healthv1.UnimplementedHealthServer
}

func (flooding) Watch(_ *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) (err error) {
	for err == nil {
		err = stream.Send(&healthv1.HealthCheckResponse{})
	}
	return err
}

func TestStuckClientsDoNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serveInBubble(t, slog.New(slog.DiscardHandler), flooding{})
		_, err := server.client.Watch(t.Context(), nil) // and never read
		must(t, err)
		silent, err := server.Dial()
		must(t, err)
		defer silent.Close()
		go func() { _, _ = io.Copy(io.Discard, silent) }()
		synctest.Wait()

		began := time.Now()
		server.stop()
		if took := time.Since(began); took != grpcStopTimeout {
			t.Errorf("stopping took %v, want %v", took, grpcStopTimeout)
		}
	})
}

type panicking struct {
	healthv1.UnimplementedHealthServer
}

func (panicking) Check(context.Context, *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	panic("a private detail")
}

func (panicking) Watch(*healthv1.HealthCheckRequest, healthv1.Health_WatchServer) error {
	panic("a private detail")
}

func TestAPanicIsLoggedAndNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		server := serveInBubble(t, slog.New(slog.NewTextHandler(&log, nil)), panicking{})
		_, unary := server.client.Check(t.Context(), nil)
		watch, err := server.client.Watch(t.Context(), nil)
		must(t, err)
		_, stream := watch.Recv()
		server.stop()

		for _, err := range []error{unary, stream} {
			if status.Code(err) != codes.Internal || strings.Contains(err.Error(), "private") {
				t.Errorf("the caller got %v", err)
			}
		}
		for want, times := range map[string]int{
			"a private detail": 2, "panicking.Check": 1, "panicking.Watch": 1, "grpc.code=Internal": 2,
		} {
			if got := strings.Count(log.String(), want); got != times {
				t.Errorf("%q is in the log %d times, want %d:\n%s", want, got, times, &log)
			}
		}
	})
}
