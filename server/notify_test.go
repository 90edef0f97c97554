package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const notifySecret = "whsec_YSBzZWNyZXQgZm9yIHRlc3RzLCBhbmQgbm8gbW9yZQ=="

// storefront takes signed notifications, and answers each when the test tells it to.
type storefront struct {
	t        *testing.T
	requests chan *notification
}

type notification struct {
	Type      string
	Timestamp time.Time
	Data      json.RawMessage

	id     string
	order  ordersv1.OrderDetails
	answer chan int
}

// notifying returns a storefront, and the settings of a server that notifies it.
func notifying(t *testing.T) (storefront, Config) {
	front := storefront{t, make(chan *notification, 16)}
	server := httptest.NewServer(front)
	t.Cleanup(server.Close)
	config := testConfig(t)
	config.NotifyURL, config.WebhookSecrets = server.URL, []string{notifySecret}
	config.RetryMin, config.RetryMax, config.MaxAttempts, config.Drain = time.Millisecond, time.Millisecond, 1, 0
	return front, config
}

func (s storefront) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n := &notification{id: r.Header.Get("webhook-id"), answer: make(chan int, 1)}
	body, _ := io.ReadAll(r.Body) // A body that is cut short fails its signature.
	key, _ := standardwebhooks.NewWebhook(notifySecret)
	if err := errors.Join(key.Verify(body, r.Header), json.Unmarshal(body, n), protojson.Unmarshal(n.Data, &n.order)); err != nil {
		s.t.Errorf("the notification %s: %v", body, err)
	}
	s.requests <- n
	select {
	case code := <-n.answer:
		w.WriteHeader(code)
	case <-r.Context().Done():
	}
}

func (s storefront) expect(eventType string, order int64) (n *notification) {
	s.t.Helper()
	select {
	case n = <-s.requests:
	case <-time.After(time.Minute):
		s.t.Fatalf("no %s came for order %d", eventType, order)
	}
	if n.Type != eventType || n.order.GetOrderId() != order {
		s.t.Fatalf("got %s of {%v}, want %s of order %d", n.Type, &n.order, eventType, order)
	}
	return n
}

func TestEachEventIsNotifiedInOrderUnderAnIDOfItsOwn(t *testing.T) {
	front, config := notifying(t)
	config.CallbackTimeout = time.Hour
	answers := make(chan error, 3)
	answers <- errors.New("down")
	answers <- status.Error(codes.FailedPrecondition, "no stock")
	answers <- nil
	config.Backend = fulfilWith(func(context.Context, *ordersv1.OrderDetails) (string, error) { return "parcel", <-answers })
	conn, ctx := start(t, config).dial(t), t.Context()
	orders, tickets := ordersv1.NewOrderServiceClient(conn), activev1.NewTicketServiceClient(conn)

	// The order lives its whole life while its first notification is unanswered.
	id := place(ctx, t, conn, 1)
	first := front.expect("order.failed", 1)
	_, err := orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 1, Force: true})
	must(t, err)
	for range 2 {
		_, err = tickets.RetryTicket(ctx, &activev1.RetryTicketRequest{Id: id, Force: true})
		must(t, err)
		_, err = tickets.GetTicket(ctx, &activev1.GetTicketRequest{Id: id, Wait: durationpb.New(time.Minute)})
		must(t, err)
	}
	order, err := orders.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: 1})
	must(t, err)

	n := first
	for _, code := range []int{http.StatusUnprocessableEntity, http.StatusPaymentRequired, http.StatusGone, http.StatusServiceUnavailable} {
		n.answer <- code
		if n = front.expect("order.failed", 1); n.id != first.id {
			t.Errorf("after status %d the webhook-id is %s, and it was %s", code, n.id, first.id)
		}
	}
	seen, cursor := map[string]bool{id: true}, ""
	for i, eventType := range []string{"order.failed", "order.cancelled", "order.reopened", "order.rejected", "order.reopened", "order.confirmed"} {
		if i > 0 {
			n = front.expect(eventType, 1)
		}
		page, err := orders.ListOrderEvents(ctx, &ordersv1.ListOrderEventsRequest{Cursor: cursor, PageSize: 1})
		must(t, err)
		if event := page.GetEvents()[0]; seen[n.id] || !n.Timestamp.Equal(event.GetTime().AsTime()) || !proto.Equal(&n.order, order) {
			t.Errorf("%s came as %s at %v with {%v}, want a new id and the time and order of {%v}", eventType, n.id, n.Timestamp, &n.order, event)
		}
		seen[n.id], cursor = true, page.GetNextCursor()
		n.answer <- http.StatusAccepted // Even with a callback timeout, this is a delivery.
	}
}

func TestNoNotificationIsSkippedAcrossAStartWithoutTheFlag(t *testing.T) {
	front, with := notifying(t)
	with.Workers = 2 // So one notification is sent at a time.
	without := with
	without.NotifyURL = ""
	confirm := func(config Config, order int64) *running {
		server := start(t, config)
		conn := server.dial(t)
		afterHandler(t.Context(), t, conn, place(t.Context(), t, conn, order))
		return server
	}
	must(t, confirm(without, 1).stop())

	server := confirm(with, 2)
	interrupted := front.expect("order.confirmed", 2)
	must(t, server.stop())
	must(t, confirm(without, 3).stop())

	confirm(with, 4)
	for order := int64(2); order <= 4; order++ {
		n := front.expect("order.confirmed", order)
		if (n.id == interrupted.id) != (order == 2) {
			t.Errorf("order %d has the webhook-id %s, and order 2 had %s", order, n.id, interrupted.id)
		}
		n.answer <- http.StatusNoContent
	}
}
