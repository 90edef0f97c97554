package backend

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/service"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// watchdogLimit is for tests that wait for the watchdog. It leaves a busy
	// machine ample time for the attempts that are meant to succeed.
	watchdogLimit = 2 * time.Second
	// patience ends a test that waits for something that will never happen.
	patience = time.Minute
)

var quiet = slog.New(slog.DiscardHandler)

// A rig is the real runtime and order service, on SQLite, over a Backend.
type rig struct {
	*client.Client
	t   *testing.T
	ctx context.Context
}

// newRig has strict replies, and gives each call one attempt unless limits say otherwise.
func newRig(t *testing.T, config Config, limits active.Config) *rig {
	t.Helper()
	limits.Store = filepath.Join(t.TempDir(), "orderd.db")
	limits.Workers = cmp.Or(limits.Workers, 2)
	limits.MaxAttempts = cmp.Or(limits.MaxAttempts, 1)
	limits.Drain = -1
	limits.Logger = cmp.Or(limits.Logger, quiet)
	config.Workers, config.Logger, config.StrictReplies = limits.Workers, limits.Logger, true

	backend, err := New(config, service.Default{})
	check(t, err)
	t.Cleanup(backend.Close)
	runtime, err := active.Open(t.Context(), limits)
	check(t, err)
	ordersv1.RegisterOrderServiceServer(runtime, service.New(runtime, backend))
	server := grpc.NewServer()
	check(t, runtime.Mount(server))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)

	ended := make(chan error, 2)
	go func() { ended <- runtime.Run(t.Context()) }()
	go func() { ended <- server.Serve(listener) }()
	t.Cleanup(func() {
		server.Stop()
		check(t, errors.Join(<-ended, <-ended, runtime.Close()))
	})
	c, err := client.New(client.Config{Servers: []string{listener.Addr().String()}})
	check(t, err)
	t.Cleanup(func() { c.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &rig{c, t, ctx}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve starts a webhook and returns its URL.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// submit returns the order's ticket id.
func (r *rig) submit(order *ordersv1.OrderRequest) string {
	r.t.Helper()
	future, err := r.Order(r.ctx, order)
	check(r.t, err)
	return future.ID()
}

func plain(id int64) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{Account: "hello", OrderId: id}
}

// watch returns the ticket as soon as it satisfies until.
func (r *rig) watch(id string, until func(*activev1.Ticket) bool) *activev1.Ticket {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	stream, err := r.Tickets.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: id})
	check(r.t, err)
	var ticket *activev1.Ticket
	for ticket == nil || !until(ticket) {
		next, err := stream.Recv()
		if err != nil {
			r.t.Fatalf("watching: %v; the ticket was last %v", err, ticket)
		}
		ticket = next
	}
	return ticket
}

func finished(ticket *activev1.Ticket) bool { return ticket.GetFinishTime() != nil }

// settle submits an order, or repeats it, and waits for its final status.
func (r *rig) settle(request *ordersv1.OrderRequest) (*ordersv1.OrderDetails, *activev1.Ticket) {
	r.t.Helper()
	ticket := r.watch(r.submit(request), finished)
	order, err := r.Orders.GetOrder(r.ctx, &ordersv1.GetOrderRequest{OrderId: request.GetOrderId()})
	check(r.t, err)
	return order, ticket
}

func (r *rig) find(orderID int64) *ordersv1.OrderDetails {
	r.t.Helper()
	future, err := r.Find(r.ctx, orderID)
	check(r.t, err)
	order, err := future.Await(r.ctx)
	check(r.t, err)
	return order
}

func (r *rig) pool() *activev1.Pool {
	r.t.Helper()
	pool, err := r.Pool.GetPool(r.ctx, &activev1.GetPoolRequest{})
	check(r.t, err)
	return pool
}

// eventually polls for what gives no signal.
func (r *rig) eventually(what string, happened func() bool) {
	r.t.Helper()
	for !happened() {
		select {
		case <-r.ctx.Done():
			r.t.Fatal("gave up waiting until", what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// An ending is how an order with one attempt should end.
type ending struct {
	status  ordersv1.Status
	outcome activev1.Outcome
	// text is the receipt or the reason. A final * stands for any rest.
	text string
}

func confirmed(receipt string) ending {
	return ending{ordersv1.Status_STATUS_CONFIRMED, activev1.Outcome_OUTCOME_SUCCEEDED, receipt}
}

func rejected(reason string) ending {
	return ending{ordersv1.Status_STATUS_REJECTED, activev1.Outcome_OUTCOME_ERROR, reason}
}

// retried is the ending of an order that would have had another attempt.
func retried(reason string) ending {
	return ending{ordersv1.Status_STATUS_FAILED, activev1.Outcome_OUTCOME_ERROR, reason}
}

var (
	stalled  = ending{ordersv1.Status_STATUS_FAILED, activev1.Outcome_OUTCOME_STALLED, "*"}
	timedOut = ending{ordersv1.Status_STATUS_FAILED, activev1.Outcome_OUTCOME_TIMED_OUT, "*"}
)

// limits lets the watchdog bring about this ending, and no other.
func (e ending) limits() active.Config {
	switch e {
	case stalled:
		return active.Config{HeartbeatTimeout: watchdogLimit}
	case timedOut:
		return active.Config{Timeout: watchdogLimit}
	default:
		return active.Config{}
	}
}

func (r *rig) expect(request *ordersv1.OrderRequest, want ending) {
	r.t.Helper()
	order, ticket := r.settle(request)
	got := ending{order.GetStatus(), ticket.GetAttempts()[0].GetOutcome(), order.GetReceipt() + order.GetReason()}
	if start, open := strings.CutSuffix(want.text, "*"); open && got.text != "" && strings.HasPrefix(got.text, start) {
		got.text = want.text
	}
	if got != want {
		r.t.Errorf("order %d ended %v, %v, %.200q (%d bytes)\nwant %v, %v, %.200q (%d bytes)", order.GetOrderId(),
			got.status, got.outcome, got.text, len(got.text), want.status, want.outcome, want.text, len(want.text))
	}
}

// expectContained sends a large order that the backend mistreats, and around
// it neighbours that the backend answers with "fine".
func (r *rig) expectContained(want ending) {
	r.t.Helper()
	// It is more than a pipe holds, so a command that does not read blocks the writer.
	victim := &ordersv1.OrderRequest{Account: "victim", OrderId: 1, Metadata: map[string]string{
		"note": strings.Repeat("n", 200<<10),
	}}
	r.submit(victim)
	r.expect(plain(2), confirmed("fine"))
	r.expect(victim, want)
	r.expect(plain(3), confirmed("fine"))

	list, err := r.Orders.ListOrders(r.ctx, &ordersv1.ListOrdersRequest{})
	check(r.t, err)
	if len(list.GetOrders()) != 3 {
		r.t.Errorf("%d orders are listed, want 3", len(list.GetOrders()))
	}
	if pool := r.pool(); len(pool.GetWorkers()) != 2 {
		r.t.Errorf("the pool is not at full size: %v", pool)
	}
}
