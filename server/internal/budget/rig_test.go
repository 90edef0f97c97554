package budget

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

// servant has methods that hold as much as their requests say.
type servant struct {
	ordersv1.UnimplementedOrderServiceServer
	activev1.UnimplementedTicketServiceServer
}

// Order waits for its caller to give up if its account is "stuck".
func (servant) Order(ctx context.Context, order *ordersv1.OrderRequest) (*emptypb.Empty, error) {
	if order.GetAccount() == "stuck" {
		<-ctx.Done()
	}
	return new(emptypb.Empty), nil
}

// GetOrder replies with as many bytes as the order's id.
func (servant) GetOrder(_ context.Context, request *ordersv1.GetOrderRequest) (*ordersv1.OrderDetails, error) {
	return &ordersv1.OrderDetails{Receipt: strings.Repeat("x", int(request.GetOrderId()))}, nil
}

// FindOrderDetails is like GetOrder, but not safe to repeat.
func (servant) FindOrderDetails(_ context.Context, request *ordersv1.FindOrderDetailsRequest) (*activev1.Ticket, error) {
	return &activev1.Ticket{Progress: strings.Repeat("x", int(request.GetOrderId()))}, nil
}

// WatchTicket sends its request's id back for ever.
func (servant) WatchTicket(request *activev1.WatchTicketRequest, stream grpc.ServerStreamingServer[activev1.Ticket]) (err error) {
	for err == nil {
		err = stream.Send(&activev1.Ticket{Id: request.GetId()})
	}
	return err
}

// forbidden is the method that screen refuses, as the check of a token would.
const forbidden = ordersv1.OrderService_CancelOrder_FullMethodName

func screen(ctx context.Context) error {
	if method, _ := grpc.Method(ctx); method == forbidden {
		return status.Error(codes.Unauthenticated, "no token")
	}
	return nil
}

// rig is a real gRPC server on connections in memory, so that time can be fake.
type rig struct {
	*Budget
	t    *testing.T
	pipe *bufconn.Listener
}

// withRig also checks that everything is given back once the callers have gone.
func withRig(t *testing.T, conns int, test func(*testing.T, rig), options ...grpc.ServerOption) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{New(prometheus.NewRegistry()), t, bufconn.Listen(64 << 10)}
		server := NewServer(options...)
		server.BeforeRequest = screen
		ordersv1.RegisterOrderServiceServer(server, servant{})
		activev1.RegisterTicketServiceServer(server, servant{})
		healthv1.RegisterHealthServer(server, health.NewServer())
		go func() { _ = server.Serve(r.Listen(r.pipe, conns)) }()
		t.Cleanup(func() {
			defer server.Stop()
			r.wantNothingHeld()
		})
		test(t, r)
	})
}

func (r rig) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///memory",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return r.pipe.DialContext(ctx) }),
		grpc.WithStaticStreamWindowSize(64<<10),
	)
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// begin makes a call, reads nothing, and returns once the server has done all that it can.
func (r rig) begin(ctx context.Context, conn *grpc.ClientConn, method string, request proto.Message, options ...grpc.CallOption) grpc.ClientStream {
	r.t.Helper()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method, options...)
	must(r.t, err)
	must(r.t, stream.SendMsg(request))
	synctest.Wait()
	return stream
}

// withhold opens a call, and does not send its request.
func (r rig) withhold(conn *grpc.ClientConn, method string) grpc.ClientStream {
	r.t.Helper()
	stream, err := conn.NewStream(r.t.Context(), &grpc.StreamDesc{ServerStreams: true}, method)
	must(r.t, err)
	synctest.Wait()
	return stream
}

// held returns how much of a resource the open connections hold.
func (r rig) held(of resource) (n int64) {
	synctest.Wait()
	for _, open := range r.conns.Range {
		c := open.(*conn)
		c.mu.Lock()
		n += c.held[of]
		c.mu.Unlock()
	}
	return n
}

func (r rig) wantNothingHeld() {
	r.t.Helper()
	synctest.Wait()
	for i, limit := range limits {
		if !r.free[i].TryAcquire(limit.total) {
			r.t.Errorf("some of resource %d (%s) is still held", i, limit.what)
			continue
		}
		r.free[i].Release(limit.total)
	}
}

func wantOverloaded(t *testing.T, err error) {
	t.Helper()
	if _, asksForPause := fault.Pause(err); status.Code(err) != codes.ResourceExhausted || !asksForPause {
		t.Fatalf("got %v, want RESOURCE_EXHAUSTED with RetryInfo", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
