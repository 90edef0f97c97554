package test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// A stepShop is a server with the features of schema 3. The test fetches the work of both its steps.
type stepShop struct{ featureShop }

func startStepShop(t *testing.T, store string) stepShop {
	server := harness.Start(t, "--store", store, "--node=shop", "--retention", century, "--event-retention", century, "--audit-retention", century,
		"--backends", namedFile(t, "backends.yml", fmt.Sprintf(`
backends:
  payments:  {fetch: true, heartbeat_timeout: %[1]s, timeout: %[1]s}
  warehouse: {fetch: true, heartbeat_timeout: %[1]s, timeout: %[1]s}
steps:
  - {name: charge, backend: payments, undo: send}
  - {name: ship, backend: warehouse, undo: send}
`, century)))
	conn := server.Conn()
	return stepShop{featureShop{stubs: stubsOf(t, conn), server: server, audit: activev1.NewAuditServiceClient(conn)}}
}

func (s stepShop) send(number string, priority ordersv1.Priority) {
	s.t.Helper()
	order := featureOrder(number)
	order.Customer, order.Priority = "Zoë@Example.com", priority
	noError(s.t, onlyError(s.Order(s.ctx, order)))
}

// fetch takes a backend's next piece of work, which must be for the order.
func (s stepShop) fetch(backend, number string) *ordersv1.OrderDetails {
	s.t.Helper()
	fetched, err := s.FetchWork(s.ctx, &ordersv1.FetchWorkRequest{Backend: backend, MaxCount: 1, Wait: durationpb.New(harness.Patience)})
	if noError(s.t, err); len(fetched.GetWork()) != 1 || fetched.GetWork()[0].GetData().GetOrderNumber() != number {
		s.t.Fatalf("%s fetched %v, want work for %s", backend, fetched, number)
	}
	return fetched.GetWork()[0].GetData()
}

func (s stepShop) confirm(work *ordersv1.OrderDetails) *ordersv1.OrderDetails {
	s.t.Helper()
	return s.answer(work, &ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: work.GetBackend() + " №3"}})
}

func (s stepShop) reject(work *ordersv1.OrderDetails) *ordersv1.OrderDetails {
	s.t.Helper()
	return s.answer(work, &ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Rejection{Rejection: work.GetBackend() + " says no"}})
}

func (s stepShop) answer(work *ordersv1.OrderDetails, request *ordersv1.CompleteOrderRequest) *ordersv1.OrderDetails {
	s.t.Helper()
	request.OrderNumber, request.WorkId = work.GetOrderNumber(), work.GetWorkId()
	order, err := s.CompleteOrder(s.ctx, request)
	noError(s.t, err)
	return order
}

// charge places an order, and returns its second step once that is held.
func (s stepShop) charge(number string) *ordersv1.OrderDetails {
	s.t.Helper()
	s.send(number, ordersv1.Priority_PRIORITY_UNSPECIFIED)
	s.confirm(s.fetch("payments", number))
	return s.fetch("warehouse", number)
}

// fillSteps stores one of each thing that schema 3 added, records what the server says of them, and kills it.
func fillSteps(t *testing.T, store, recorded string) {
	shop := startStepShop(t, store)
	defer shop.server.Kill()

	shop.confirm(shop.charge("confirmed"))
	shop.confirm(shop.charge("erased"))
	noError(t, onlyError(shop.EraseOrder(shop.ctx, &ordersv1.EraseOrderRequest{OrderNumber: "erased", Reason: "request 7"})))
	shop.charge("held")

	shop.reject(shop.charge("undoing"))
	shop.fetch("payments", "undoing")

	shop.reject(shop.charge("reopened"))
	rejected := shop.confirm(shop.fetch("payments", "reopened"))
	noError(t, onlyError(shop.RetryTicket(shop.ctx, &activev1.RetryTicketRequest{Id: rejected.GetTicketId(), Force: true})))
	shop.fetch("payments", "reopened")

	// The warehouse ships this one despite the cancel, and then refuses to take it back.
	kept := shop.charge("kept")
	noError(t, onlyError(shop.CancelOrder(shop.ctx, &ordersv1.CancelOrderRequest{OrderNumber: "kept"})))
	shop.confirm(kept)
	shop.reject(shop.fetch("warehouse", "kept"))

	noError(t, shop.trySetLimit(&activev1.Limit{Backend: "payments", MaxRunning: 8}))
	shop.pause()
	shop.send("low", ordersv1.Priority_PRIORITY_LOW)
	shop.send("high", ordersv1.Priority_PRIORITY_HIGH)
	shop.record(recorded)
}

// serveSteps compares a store with what its own version said of it, and then answers its work by the recorded work ids.
func serveSteps(t *testing.T, store, recorded string) {
	shop := startStepShop(t, store)
	shop.wantRecorded(recorded)
	var orders ordersv1.ListOrdersResponse
	recall(t, recorded, "orders", &orders)
	held := func(number string) *ordersv1.OrderDetails {
		return orders.GetOrders()[slices.IndexFunc(orders.GetOrders(), func(o *ordersv1.OrderDetails) bool { return o.GetOrderNumber() == number })]
	}
	wantStatus := func(order *ordersv1.OrderDetails, want ordersv1.Status) {
		t.Helper()
		if order.GetStatus() != want {
			t.Errorf("got %v, want %v", order, want)
		}
	}
	found, err := shop.ListOrders(shop.ctx, &ordersv1.ListOrdersRequest{Customer: new("ZOË@example.com")})
	if noError(t, err); len(found.GetOrders()) != len(orders.GetOrders())-1 {
		t.Errorf("all but the erased order are the customer's, but the list is %v", found)
	}

	shop.resume()
	shop.fetch("payments", "high")
	shop.fetch("payments", "low")
	wantStatus(shop.confirm(held("held")), ordersv1.Status_STATUS_CONFIRMED)
	wantStatus(shop.confirm(held("undoing")), ordersv1.Status_STATUS_REJECTED)
	shop.confirm(held("reopened"))
	wantStatus(shop.confirm(shop.fetch("warehouse", "reopened")), ordersv1.Status_STATUS_CONFIRMED)
}
