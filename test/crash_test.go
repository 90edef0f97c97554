package test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// orderLoad is callers who send new orders without a pause, and never repeat one.
type orderLoad struct {
	stop  func()
	mu    sync.Mutex
	acked map[int64]string // order → ticket
	acks  chan struct{}
}

func startOrderLoad(s stubs, callers int) *orderLoad {
	load := &orderLoad{acked: map[int64]string{}, acks: make(chan struct{})}
	var cancel func()
	s.ctx, cancel = context.WithCancel(s.ctx)
	var lastID atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for s.ctx.Err() == nil {
				id := lastID.Add(1)
				if ticket, err := s.tryOrder(id); err == nil {
					load.record(id, ticket)
				} else if status.Code(err) != codes.Unavailable && s.ctx.Err() == nil {
					s.t.Errorf("order %d: %v", id, err)
					return
				}
			}
		})
	}
	load.stop = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(load.stop)
	return load
}

func (l *orderLoad) record(id int64, ticket string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked[id] = ticket
	select {
	case l.acks <- struct{}{}:
	default:
	}
}

// await returns once n more orders have been acknowledged.
func (l *orderLoad) await(t *testing.T, n int) {
	t.Helper()
	for range n {
		receiveFrom(t, l.acks)
	}
}

// wantConfirmed checks that each order is there under its ticket, and gets confirmed.
func (s stubs) wantConfirmed(tickets map[int64]string) {
	s.t.Helper()
	confirmed := map[int64]string{}
	for request := (&ordersv1.ListOrdersRequest{Status: ordersv1.Status_STATUS_CONFIRMED, PageSize: 1000}); ; {
		page, err := s.ListOrders(s.ctx, request)
		noError(s.t, err)
		for _, order := range page.GetOrders() {
			confirmed[order.GetOrderId()] = order.GetTicketId()
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			break
		}
	}
	for id, ticket := range tickets {
		if confirmed[id] == ticket {
			continue
		}
		s.awaitSuccess(ticket)
		order, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderId: id})
		if order.GetStatus() != ordersv1.Status_STATUS_CONFIRMED || order.GetTicketId() != ticket {
			s.t.Fatalf("order %d, acknowledged as %s: %v, %v", id, ticket, order, err)
		}
	}
}

func TestKillUnderLoadLosesNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		// With fewer workers than callers, a kill finds orders both waiting and running.
		server := harness.Start(t, "--store", store, "--no-backend", "--workers=8", "--lease=2s", "--retry-min=10ms")
		api := stubsOf(t, server.Conn())
		load := startOrderLoad(api, 32)
		for range 4 {
			load.await(t, 200)
			server.Restart()
		}
		load.stop()
		api.wantConfirmed(load.acked)
		t.Logf("%d orders were acknowledged", len(load.acked))
	})
}
