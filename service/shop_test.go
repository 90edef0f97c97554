package service_test

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/service"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shop is the servant behind a real runtime and gRPC server.
type shop struct {
	ordersv1.OrderServiceClient
	t       *testing.T
	ctx     context.Context
	tickets activev1.TicketServiceClient
	pool    activev1.PoolServiceClient
	audit   activev1.AuditServiceClient
	runtime *active.Runtime
	asked   chan *question // of the backend, unless the test brought its own
}

// question is a call of the backend, which waits for the test to answer it.
type question struct {
	method string
	order  *ordersv1.OrderDetails
	answer func(string, error)
}

// openShop starts a shop whose orders get two attempts, an hour apart. With a nil
// backend, the test answers for it.
func openShop(t *testing.T, backend service.Backend) *shop {
	return openShopOn(t, filepath.Join(t.TempDir(), "orders.db"), backend)
}

func openShopOn(t *testing.T, store string, backend service.Backend) *shop {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &shop{t: t, ctx: ctx, asked: make(chan *question, 16)}
	if backend == nil {
		backend = s
	}
	runtime, err := active.Open(ctx, active.Config{
		Drain: -1,
		Store: store, MaxAttempts: 2, RetryMin: time.Hour, RetryMax: time.Hour, CallbackTimeout: time.Hour,
		Logger: slog.New(slog.DiscardHandler),
	})
	s.check(err)
	ordersv1.RegisterOrderServiceServer(runtime, service.New(runtime, backend))
	server := grpc.NewServer()
	s.check(runtime.Mount(server))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	s.check(err)
	go server.Serve(listener) //nolint:errcheck // the client would notice
	ended := make(chan error)
	go func() { ended <- runtime.Run(ctx) }()
	t.Cleanup(func() {
		conn.Close()
		server.Stop()
		s.check(<-ended)
		s.check(runtime.Close())
	})
	s.OrderServiceClient = ordersv1.NewOrderServiceClient(conn)
	s.tickets, s.pool = activev1.NewTicketServiceClient(conn), activev1.NewPoolServiceClient(conn)
	s.audit, s.runtime = activev1.NewAuditServiceClient(conn), runtime
	return s
}

func (s *shop) Fulfill(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	return s.ask(ctx, "Fulfill", order)
}

func (s *shop) Undo(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	return s.ask(ctx, "Undo", order)
}

func (s *shop) Details(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	return s.ask(ctx, "Details", order)
}

func (s *shop) ask(ctx context.Context, method string, order *ordersv1.OrderDetails) (string, error) {
	type reply struct {
		text string
		err  error
	}
	replies := make(chan reply, 1)
	s.asked <- &question{method, order, func(text string, err error) { replies <- reply{text, err} }}
	select {
	case r := <-replies:
		return r.text, r.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// expect waits for the next call of the backend.
func (s *shop) expect(method string, id int64) (q *question) {
	s.t.Helper()
	select {
	case q = <-s.asked:
	case <-s.ctx.Done():
		s.t.Fatalf("the backend was never asked for %s of order %d", method, id)
	}
	if q.method != method || q.order.GetOrderId() != id {
		s.t.Fatalf("the backend was asked for %s of {%v}, want %s of order %d", q.method, q.order, method, id)
	}
	return q
}

// place submits an order and returns its ticket id.
func (s *shop) place(order *ordersv1.OrderRequest) string {
	s.t.Helper()
	var header metadata.MD
	_, err := s.Order(s.ctx, order, grpc.Header(&header))
	s.check(err)
	return header["ticket-id"][0]
}

func plainOrder(id int64) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{Account: "ann", OrderId: id}
}

func (s *shop) get(id int64) *ordersv1.OrderDetails {
	s.t.Helper()
	order, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderId: id})
	s.check(err)
	return order
}

// await returns an order once it has a status.
func (s *shop) await(id int64, status ordersv1.Status) *ordersv1.OrderDetails {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	changes, err := s.tickets.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: s.get(id).GetTicketId()})
	s.check(err)
	for {
		_, err := changes.Recv()
		if order := s.get(id); order.GetStatus() == status {
			return order
		} else if err != nil {
			s.t.Fatalf("the watch ended with %v before the order was %v: {%v}", err, status, order)
		}
	}
}

// find starts a lookup and returns its ticket id.
func (s *shop) find(id int64) string {
	s.t.Helper()
	ticket, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: id})
	s.check(err)
	return ticket.GetId()
}

// resolve waits for the end of a lookup.
func (s *shop) resolve(id string) (*ordersv1.OrderDetails, codes.Code) {
	s.t.Helper()
	ticket, err := s.tickets.GetTicket(s.ctx, &activev1.GetTicketRequest{Id: id, Wait: durationpb.New(time.Minute)})
	s.check(err)
	if failure := ticket.GetFailure(); failure != nil {
		return nil, codes.Code(failure.GetCode())
	}
	var order ordersv1.OrderDetails
	s.check(ticket.GetResult().UnmarshalTo(&order))
	return &order, codes.OK
}

func (s *shop) retry(ticket string) {
	s.t.Helper()
	_, err := s.tickets.RetryTicket(s.ctx, &activev1.RetryTicketRequest{Id: ticket})
	s.check(err)
}

func (s *shop) pause() (resume func()) {
	s.t.Helper()
	_, err := s.pool.PausePool(s.ctx, &activev1.PausePoolRequest{})
	s.check(err)
	return func() {
		_, err := s.pool.ResumePool(s.ctx, &activev1.ResumePoolRequest{})
		s.check(err)
	}
}

func (s *shop) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantOrder(t *testing.T, got, want *ordersv1.OrderDetails) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("got {%v}, want {%v}", got, want)
	}
}

// wantError checks an error's code, and its reason or else the field that it blames.
func wantError(t *testing.T, err error, code codes.Code, cause string) {
	t.Helper()
	var reason, field string
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			reason = detail.GetReason()
		case *errdetails.BadRequest:
			field = detail.GetFieldViolations()[0].GetField()
		}
	}
	if status.Code(err) != code || (cause != reason && cause != field) {
		t.Errorf("got %v (reason %q, field %q), want %v for %s", err, reason, field, code, cause)
	}
}
