//go:build integration

package failover

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// replica is a running orderd with its generated clients, which do not retry.
type replica struct {
	*harness.Server
	ordersv1.OrderServiceClient
	activev1.TicketServiceClient
	activev1.PoolServiceClient
	t *testing.T
}

// start runs orderd on a store, and waits until it is ready.
func start(t *testing.T, store string, flags ...string) *replica {
	t.Helper()
	server := harness.Start(t, append([]string{"--store=" + store}, flags...)...)
	conn := server.Conn()
	r := &replica{server, ordersv1.NewOrderServiceClient(conn), activev1.NewTicketServiceClient(conn), activev1.NewPoolServiceClient(conn), t}
	eventually(t, "the replica is ready", r.ready)
	return r
}

// freeze stops the process where it is, and thaw lets it go on.
func (r *replica) freeze() { r.signal(syscall.SIGSTOP) }
func (r *replica) thaw()   { r.signal(syscall.SIGCONT) }

func (r *replica) signal(signal syscall.Signal) {
	if err := syscall.Kill(r.PID(), signal); err != nil {
		r.t.Error(err)
	}
}

func smallOrder(id int64) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{Account: "hello", OrderId: id}
}

// largeOrder is just under the 256 KiB that a request may have.
func largeOrder(id int64) *ordersv1.OrderRequest {
	order := smallOrder(id)
	order.Metadata = map[string]string{"note": strings.Repeat("x", 255<<10)}
	return order
}

// place submits an order, through any outage.
func (r *replica) place(order *ordersv1.OrderRequest) {
	r.t.Helper()
	insist(r.t, r.Order, order)
}

func (r *replica) pause() {
	r.t.Helper()
	insist(r.t, r.PausePool, nil)
}

func (r *replica) resume() {
	r.t.Helper()
	insist(r.t, r.ResumePool, nil)
}

func (r *replica) order(id int64) *ordersv1.OrderDetails {
	r.t.Helper()
	return insist(r.t, r.GetOrder, &ordersv1.GetOrderRequest{OrderId: id})
}

func (r *replica) ticket(order int64) *activev1.Ticket {
	r.t.Helper()
	return insist(r.t, r.GetTicket, &activev1.GetTicketRequest{Id: r.order(order).GetTicketId()})
}

// awaitState waits until the tickets of some orders are in a state.
func (r *replica) awaitState(state activev1.State, orders ...int64) {
	r.t.Helper()
	began := time.Now()
	for _, id := range orders {
		for ticket := r.ticket(id); ticket.GetState() != state; ticket = r.ticket(id) {
			if time.Since(began) > patience {
				r.t.Fatalf("order %d is %v after %v, want %v", id, ticket.GetState(), patience, state)
			}
			time.Sleep(pollEvery)
		}
	}
}

// watch follows a ticket, from a first message that has come by the time it
// returns. end reads on, and returns the last message and the stream's error.
func (r *replica) watch(ctx context.Context, ticket string) (end func() (*activev1.Ticket, error)) {
	r.t.Helper()
	stream, err := r.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: ticket})
	noError(r.t, err)
	last, err := stream.Recv()
	noError(r.t, err)
	return func() (*activev1.Ticket, error) {
		for {
			next, err := stream.Recv()
			if err != nil {
				return last, err
			}
			last = next
		}
	}
}

// unanswered reports whether an error tells the caller nothing but to try again.
func unanswered(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded
}

func (r *replica) ready() bool {
	r.t.Helper()
	response := r.fetch("/readyz")
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK && code != http.StatusServiceUnavailable {
		r.t.Fatalf("/readyz answers %d", code)
	}
	return response.StatusCode == http.StatusOK
}

// metric returns the sum of the series that have each of these label values. For
// a histogram it sums their counts.
func (r *replica) metric(name string, labelValues ...string) (sum float64) {
	r.t.Helper()
	response := r.fetch("/metrics")
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	noError(r.t, err)
	if families[name] == nil {
		r.t.Fatalf("there is no metric %s", name)
	}
	for _, series := range families[name].GetMetric() {
		matches := 0
		for _, label := range series.GetLabel() {
			if slices.Contains(labelValues, label.GetValue()) {
				matches++
			}
		}
		if matches == len(labelValues) {
			sum += series.GetGauge().GetValue() + series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

func (r *replica) fetch(path string) *http.Response {
	r.t.Helper()
	response, err := (&http.Client{Timeout: patience}).Get("http://" + r.HTTPAddr + path)
	noError(r.t, err)
	return response
}

// total sums a metric over replicas.
func total(replicas []*replica, name string, labelValues ...string) (sum float64) {
	for _, r := range replicas {
		sum += r.metric(name, labelValues...)
	}
	return sum
}
