package backend

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/internal/testenv/testcert"
)

type performFunc func(context.Context, *ordersv1.Work) (*ordersv1.PerformResponse, error)

type performService struct {
	ordersv1.UnimplementedBackendServiceServer
	perform performFunc
}

func (s performService) Perform(ctx context.Context, request *ordersv1.PerformRequest) (*ordersv1.PerformResponse, error) {
	return s.perform(ctx, request.GetWork())
}

// serveGRPC starts a gRPC backend and returns its address.
func serveGRPC(t *testing.T, perform performFunc, options ...grpc.ServerOption) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer(options...)
	ordersv1.RegisterBackendServiceServer(server, performService{perform: perform})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// overGRPC returns a Backend whose default is a gRPC backend.
func overGRPC(t *testing.T, settings GRPC) *Backend {
	settings.Timeout = cmp.Or(settings.Timeout, patience)
	backend := newBackend(t, Config{})
	to, err := backend.GRPC(settings)
	check(t, err)
	backend.Use(map[string]Destination{active.DefaultBackend: to})
	return backend
}

func receipt(text string) *ordersv1.PerformResponse {
	return &ordersv1.PerformResponse{Answer: &ordersv1.PerformResponse_Receipt{Receipt: text}}
}

func TestOnlyAnExplicitGRPCAnswerSettles(t *testing.T) {
	t.Parallel()
	later := &ordersv1.PerformResponse{Answer: &ordersv1.PerformResponse_Later{Later: &emptypb.Empty{}}}
	type test struct {
		response     *ordersv1.PerformResponse
		err          error
		reason, says string
		pause        time.Duration
		afterHeaders bool
	}
	tests := []test{
		{response: receipt("")},
		{response: &ordersv1.PerformResponse{Answer: &ordersv1.PerformResponse_Rejection{}}, reason: "BACKEND_REJECTED", says: "rejected by the backend"},
		{response: &ordersv1.PerformResponse{}, reason: backendFailed, says: "no receipt"},
		{response: later, reason: backendFailed, says: "no callback_timeout"},
		{err: status.Error(codes.Unauthenticated, "who is swordfish?"), reason: backendFailed, says: "Unauthenticated: who is …?"},
		{err: status.Error(codes.ResourceExhausted, "no"), afterHeaders: true, reason: fault.Throttled},
		{err: status.Error(codes.NotFound, "no"), afterHeaders: true, reason: backendFailed, says: "answered NotFound"},
		{err: fault.Later(codes.Unavailable, "BUSY", time.Hour, "busy"), reason: fault.Throttled, pause: time.Hour},
	}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		reason := backendFailed
		if code == codes.ResourceExhausted {
			reason = fault.Throttled
		}
		tests = append(tests, test{err: status.Error(code, "no"), reason: reason, says: code.String()})
	}
	address := serveGRPC(t, func(ctx context.Context, work *ordersv1.Work) (*ordersv1.PerformResponse, error) {
		test := tests[work.GetData().GetOrderId()]
		if test.afterHeaders {
			_ = grpc.SendHeader(ctx, nil)
		}
		return test.response, test.err
	})
	backend := overGRPC(t, GRPC{Address: address, Bearer: "swordfish"})
	for i, test := range tests {
		_, err := backend.Fulfill(t.Context(), &ordersv1.OrderDetails{OrderId: int64(i)})
		pause, _ := fault.Pause(err)
		retried := test.reason == backendFailed || test.reason == fault.Throttled
		if fault.ReasonOf(err) != test.reason || !strings.Contains(status.Convert(err).Message(), test.says) || pause != test.pause || (status.Code(err) == codes.Unavailable) != retried {
			t.Errorf("%+v: got %v, with the reason %q and a pause of %v", test, err, fault.ReasonOf(err), pause)
		}
	}
	if _, err := overGRPC(t, GRPC{Address: address, Callbacks: true}).Fulfill(t.Context(), &ordersv1.OrderDetails{OrderId: 3}); !errors.Is(err, active.ErrDeferred) {
		t.Errorf("a later answer with a callback timeout: %v", err)
	}
}

func TestAGRPCBackendGetsItsBearerDeadlineAndTraceOverTLS(t *testing.T) {
	t.Parallel()
	authority := testcert.NewAuthority(t)
	address := serveGRPC(t, func(ctx context.Context, work *ordersv1.Work) (*ordersv1.PerformResponse, error) {
		headers, _ := metadata.FromIncomingContext(ctx)
		deadline, _ := ctx.Deadline()
		return receipt(strings.Join([]string{
			work.GetType(), work.GetHeartbeatTimeout().AsDuration().String(), time.Until(deadline).Round(time.Hour).String(),
			strings.ToUpper(headers["authorization"][0]), headers["authorization"][0], strings.Join(headers["traceparent"], ""),
		}, " ")), nil
	}, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{authority.Issue(t).Certificate}})))

	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))
	backend := overGRPC(t, GRPC{Address: address, Authorities: authority.Client().RootCAs, Bearer: "swordfish", Timeout: 2 * time.Hour, HeartbeatTimeout: time.Minute})
	got, err := backend.Undo(ctx, &ordersv1.OrderDetails{})
	if want := "order.undo 1m0s 2h0m0s BEARER SWORDFISH Bearer … 00-01000000000000000000000000000000-0200000000000000-00"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	wantUnsent(ctx, t, overGRPC(t, GRPC{Address: address, Plaintext: new(false)}), true)
	wantUnsent(ctx, t, overGRPC(t, GRPC{Address: address}), true)
	wantUnsent(ctx, t, overGRPC(t, GRPC{Address: testenv.ReservePort(t).String()}), true)
}

func TestGRPCIsInPlainTextOnlyOnLoopbackOrWhenAsked(t *testing.T) {
	for _, test := range []struct {
		settings GRPC
		want     bool
	}{
		{GRPC{}, false},
		{GRPC{Plaintext: new(true)}, true},
	} {
		for host, loopback := range map[string]bool{"localhost": true, "127.0.0.2": true, "::1": true, "localhost.example": false, "192.0.2.1": false} {
			if got := test.settings.inPlainText(host); got != (test.want || loopback) {
				t.Errorf("%s with %+v: %t", host, test.settings, got)
			}
		}
	}
}

func TestAGRPCConnectionIsSharedUntilAnAttemptGetsNoAnswer(t *testing.T) {
	t.Parallel()
	ctx, abort := context.WithCancel(t.Context())
	defer abort()
	var hang atomic.Bool
	backend := overGRPC(t, GRPC{Address: serveGRPC(t, func(ctx context.Context, _ *ordersv1.Work) (*ordersv1.PerformResponse, error) {
		if hang.Swap(false) {
			abort()
			<-ctx.Done()
		}
		caller, _ := peer.FromContext(ctx)
		return receipt(caller.Addr.String()), nil
	})})
	connection := func() string {
		from, err := backend.Fulfill(t.Context(), &ordersv1.OrderDetails{})
		check(t, err)
		return from
	}
	first := connection()
	if second := connection(); second != first {
		t.Errorf("a second attempt came from %s, and the first from %s", second, first)
	}
	hang.Store(true)
	if _, err := backend.Fulfill(ctx, &ordersv1.OrderDetails{}); fault.ReasonOf(err) != fault.Unreachable {
		t.Errorf("an attempt that was sent and aborted: %v, with the reason %q", err, fault.ReasonOf(err))
	}
	if connection() == first {
		t.Error("the connection that gave no answer was used again")
	}
}
