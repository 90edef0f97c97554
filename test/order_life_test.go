package test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// postedEvent is the body of a webhook, by the names that a backend reads.
type postedEvent struct {
	Type string
	Data struct {
		OrderNumber, TicketID, Receipt string
		AmendCount                     int
		Payload                        struct{ Street string }
	}
}

// acceptingWebhook answers 202 to everything, and passes on what it was sent.
func acceptingWebhook(t *testing.T) (url string, posted <-chan postedEvent) {
	events := make(chan postedEvent, 64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event postedEvent
		if json.NewDecoder(r.Body).Decode(&event) == nil { // A kill may cut a request short.
			events <- event
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(server.Close)
	return server.URL, events
}

func fromNow(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(d)) }

func shippedTo(street string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{"street": structpb.NewStringValue(street)}}
}

// awaitWait watches an order until it waits for something, and returns its ticket.
func (s stubs) awaitWait(number string, wait activev1.Wait) (ticket *activev1.Ticket) {
	s.t.Helper()
	order, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderNumber: number})
	noError(s.t, err)
	stream, err := s.WatchTicket(s.ctx, &activev1.WatchTicketRequest{Id: order.GetTicketId()})
	for err == nil && ticket.GetWaitingFor() != wait {
		ticket, err = stream.Recv()
	}
	if err != nil {
		s.t.Fatalf("order {%v} never came to %v: %v", order, wait, err)
	}
	return ticket
}

func TestAnOrdersWholeLifeWithAKillAfterEachStep(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		const number = "EU-2026-000123"
		warehouse, sent := acceptingWebhook(t)
		storefront, notified := acceptingWebhook(t)
		server := harness.Start(t, "--store", store, "--fulfill-url", warehouse, "--notify-url", storefront, "--callback-timeout=1h", "--lease=5s")
		// A call on an old connection could be sent before that notices the kill.
		restart := func() stubs {
			server.Restart()
			return stubsOf(t, server.Conn())
		}

		api := stubsOf(t, server.Conn())
		_, err := api.Order(api.ctx, &ordersv1.OrderRequest{Account: "ann", OrderNumber: number, Payload: shippedTo("Old Road"), StartTime: fromNow(time.Hour)})
		noError(t, err)

		api = restart()
		ticket := api.awaitWait(number, activev1.Wait_WAIT_START_TIME).GetId()
		api.pause()
		_, err = api.AmendOrder(api.ctx, &ordersv1.AmendOrderRequest{
			Order: &ordersv1.OrderRequest{Account: "ann", OrderNumber: number, Payload: shippedTo("New Road"), StartTime: fromNow(time.Second)},
		})
		noError(t, err)

		api = restart()
		api.awaitWait(number, activev1.Wait_WAIT_PAUSE)
		api.resume()
		if got := receiveFrom(t, sent).Data; got.OrderNumber != number || got.TicketID != ticket || got.AmendCount != 1 || got.Payload.Street != "New Road" {
			t.Errorf("the warehouse got %+v", got)
		}
		api.awaitWait(number, activev1.Wait_WAIT_CALLBACK)

		api = restart()
		_, err = api.HeartbeatOrder(api.ctx, &ordersv1.HeartbeatOrderRequest{OrderNumber: number, Progress: "packed"})
		noError(t, err)

		api = restart()
		_, err = api.CompleteOrder(api.ctx, &ordersv1.CompleteOrderRequest{OrderNumber: number, Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: "parcel 7"}})
		noError(t, err)

		api = restart()
		if got := receiveFrom(t, notified); got.Type != "order.confirmed" || got.Data.OrderNumber != number || got.Data.Receipt != "parcel 7" {
			t.Errorf("the storefront got %+v", got)
		}
		if done := api.awaitSuccess(ticket); done.GetAttemptCount() != 1 || done.GetProgress() != "packed" || len(sent) > 0 {
			t.Errorf("after %d more requests at the warehouse, the ticket is {%v}", len(sent), done)
		}
		api.wantEventsOf("", number)
	})
}
