package test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// A featureShop is a server with the features of schema 2, whose backend answers every order later.
type featureShop struct {
	stubs
	server *harness.Server
	audit  activev1.AuditServiceClient
	// notices has the body of each notification.
	notices chan string
}

func startFeatureShop(t *testing.T, store string) featureShop {
	notices := make(chan string, 100)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/notify" {
			body, _ := io.ReadAll(r.Body)
			notices <- string(body)
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	t.Cleanup(backend.Close)
	server := harness.Start(t, "--store", store, "--node=shop", "--fulfill-url", backend.URL, "--notify-url", backend.URL+"/notify",
		"--callback-timeout", century, "--retention", century, "--event-retention", century, "--audit-retention", century)
	conn := server.Conn()
	return featureShop{stubsOf(t, conn), server, activev1.NewAuditServiceClient(conn), notices}
}

func featureOrder(number string) *ordersv1.OrderRequest {
	order := fixtureOrder(0)
	order.OrderNumber, order.Payload = number, shippedTo("1 Long Street")
	return order
}

func (s featureShop) place(order *ordersv1.OrderRequest, until activev1.Wait) {
	s.t.Helper()
	noError(s.t, onlyError(s.Order(s.ctx, order)))
	s.awaitWait(order.GetOrderNumber(), until)
}

func (s featureShop) complete(number string) {
	s.t.Helper()
	answer := &ordersv1.CompleteOrderRequest_Receipt{Receipt: "parcel №2"}
	noError(s.t, onlyError(s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{OrderNumber: number, Answer: answer})))
}

// awaitNotification waits until the newest call is a notification in the state.
func (s featureShop) awaitNotification(state activev1.State) {
	s.t.Helper()
	for {
		_, tickets := listEverything(s.stubs)
		if newest := tickets.GetTickets()[0]; newest.GetMethod() != ordersv1.OrderService_Order_FullMethodName && newest.GetState() == state {
			return
		}
	}
}

// contents returns all that the server says of its store, by the name under which it is recorded.
func (s featureShop) contents() map[string]proto.Message {
	orders, tickets := listEverything(s.stubs)
	// Asking for the end of the feed makes all that has been committed readable.
	noError(s.t, onlyError(s.ListOrderEvents(s.ctx, &ordersv1.ListOrderEventsRequest{Cursor: "now"})))
	events, err := s.ListOrderEvents(s.ctx, nil)
	noError(s.t, err)
	audit, err := s.audit.ListAuditEntries(s.ctx, nil)
	noError(s.t, err)
	pool, err := s.GetPool(s.ctx, nil)
	noError(s.t, err)
	return map[string]proto.Message{
		"orders": orders, "tickets": tickets, "events": events, "audit": audit,
		"pool": &activev1.Pool{Paused: pool.GetPaused(), Limits: pool.GetLimits()},
	}
}

func (s featureShop) record(recorded string) {
	for name, message := range s.contents() {
		record(s.t, recorded, name, message)
	}
}

func (s featureShop) wantRecorded(recorded string) {
	for name, got := range s.contents() {
		if strings.Contains(recorded, "schema-2") {
			forgetSchema3(got)
		}
		want := got.ProtoReflect().New().Interface()
		// As JSON, because the bytes in an Any depend on the order of its maps.
		if recall(s.t, recorded, name, want); protojson.Format(got) != protojson.Format(want) {
			s.t.Errorf("%s: got %v\nwant %v", name, got, want)
		}
	}
}

// forgetSchema3 clears the fields that the releases of schema 2 did not show.
func forgetSchema3(contents proto.Message) {
	switch list := contents.(type) {
	case *ordersv1.ListOrdersResponse:
		for _, order := range list.GetOrders() {
			order.Progress = ""
		}
	case *ordersv1.ListOrderEventsResponse:
		for _, event := range list.GetEvents() {
			event.Order.Progress = ""
		}
	case *activev1.ListTicketsResponse:
		for _, ticket := range list.GetTickets() {
			ticket.EventType, ticket.EventTime, ticket.StallTime = 0, nil, nil
		}
	}
}

// fillFeatures stores one of each thing that schema 2 added, records what the server says of them, and kills it.
func fillFeatures(t *testing.T, store, recorded string) {
	shop := startFeatureShop(t, store)
	defer shop.server.Kill()

	for _, number := range []string{"EU-completed", "EU-erased"} {
		shop.place(featureOrder(number), activev1.Wait_WAIT_CALLBACK)
		shop.complete(number)
		shop.awaitNotification(activev1.State_STATE_SUCCEEDED)
	}
	noError(t, onlyError(shop.EraseOrder(shop.ctx, &ordersv1.EraseOrderRequest{OrderNumber: "EU-erased"})))

	shop.place(featureOrder("EU-awaiting"), activev1.Wait_WAIT_CALLBACK)
	noError(t, onlyError(shop.HeartbeatOrder(shop.ctx, &ordersv1.HeartbeatOrderRequest{OrderNumber: "EU-awaiting", Progress: "picked"})))

	scheduled := featureOrder("EU-scheduled")
	scheduled.StartTime, scheduled.ExpireTime = timestamppb.New(time.Now().AddDate(100, 0, 0)), timestamppb.New(time.Now().AddDate(101, 0, 0))
	shop.place(scheduled, activev1.Wait_WAIT_START_TIME)
	scheduled.Payload = shippedTo("2 Short Street")
	noError(t, onlyError(shop.AmendOrder(shop.ctx, &ordersv1.AmendOrderRequest{Order: scheduled, Reason: "has moved"})))

	noError(t, shop.trySetLimit(&activev1.Limit{Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxRunning: 8}))
	noError(t, shop.trySetLimit(&activev1.Limit{MaxPerSecond: 20}))
	noError(t, shop.trySetLimit(&activev1.Limit{Scope: &activev1.Limit_Group{Group: "bigco"}, Paused: true}))
	for _, number := range []string{"EU-held", "EU-cancelled"} {
		held := featureOrder(number)
		held.Account = "bigco"
		shop.place(held, activev1.Wait_WAIT_PAUSE)
	}
	shop.pause()
	noError(t, onlyError(shop.CancelOrder(shop.ctx, &ordersv1.CancelOrderRequest{OrderNumber: "EU-cancelled", Reason: "ordered twice"})))
	shop.awaitNotification(activev1.State_STATE_QUEUED)
	shop.record(recorded)
}

// serveFeatures compares a store with what its own version said of it, and then takes each feature up where it was left.
func serveFeatures(t *testing.T, store, recorded string) {
	shop := startFeatureShop(t, store)
	shop.wantRecorded(recorded)
	if _, err := shop.Order(shop.ctx, featureOrder("EU-erased")); status.Code(err) != codes.AlreadyExists {
		t.Errorf("the erased order, sent again: %v", err)
	}

	shop.resume()
	if notice := receiveFrom(t, shop.notices); !strings.Contains(notice, "order.cancelled") {
		t.Errorf("the notification that was waiting came as %s", notice)
	}
	shop.complete("EU-awaiting")
	noError(t, onlyError(shop.SetLimit(shop.ctx, &activev1.SetLimitRequest{
		Limit:      &activev1.Limit{Method: ordersv1.OrderService_Order_FullMethodName, Scope: &activev1.Limit_Group{Group: "bigco"}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"paused"}},
	})))
	shop.awaitWait("EU-held", activev1.Wait_WAIT_CALLBACK)
	shop.awaitWait("EU-scheduled", activev1.Wait_WAIT_START_TIME)

	var events ordersv1.ListOrderEventsResponse
	recall(t, recorded, "events", &events)
	shop.wantEventsOf(events.GetNextCursor(), "EU-awaiting")
}
