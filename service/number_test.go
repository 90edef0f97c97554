package service_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/service"
)

// name is how a request names an order.
type name struct {
	id     int64
	number string
}

func (n name) order() *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{Account: "ann", OrderId: n.id, OrderNumber: n.number}
}

// waysIn are the calls that name a stored order and answer at once. In this
// order, each succeeds for one that waits for its callback.
var waysIn = []struct {
	rpc  string
	call func(*shop, name) (*ordersv1.OrderDetails, error)
}{
	{"GetOrder", func(s *shop, n name) (*ordersv1.OrderDetails, error) {
		return s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderId: n.id, OrderNumber: n.number})
	}},
	{"AmendOrder", func(s *shop, n name) (*ordersv1.OrderDetails, error) {
		return s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: n.order()})
	}},
	{"HeartbeatOrder", func(s *shop, n name) (*ordersv1.OrderDetails, error) {
		return s.HeartbeatOrder(s.ctx, &ordersv1.HeartbeatOrderRequest{OrderId: n.id, OrderNumber: n.number})
	}},
	{"CompleteOrder", func(s *shop, n name) (*ordersv1.OrderDetails, error) {
		return s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{OrderId: n.id, OrderNumber: n.number, Answer: &ordersv1.CompleteOrderRequest_Receipt{}})
	}},
}

func TestEverySpellingNamesTheSameOrderByEveryWayIn(t *testing.T) {
	s := openShop(t, nil)
	for _, test := range []struct {
		first, shown name
		others       []name
	}{
		{name{0, "000000123"}, name{123, "000000123"}, []name{{123, ""}, {0, "123"}, {123, "0123"}}},
		{name{124, ""}, name{124, "124"}, []name{{0, "000000124"}, {0, "124"}}},
		{name{0, "0010"}, name{10, "0010"}, []name{{10, ""}}}, // It is not octal.
		{name{0, "09223372036854775807"}, name{math.MaxInt64, "09223372036854775807"}, []name{{math.MaxInt64, ""}}},
		{name{0, "EU-2026-000123"}, name{0, "EU-2026-000123"}, nil},
	} {
		ticket := s.place(test.first.order())
		q := s.expect("Fulfill", test.shown.id)
		wantEqual(t, "number at the backend", q.order.GetOrderNumber(), test.shown.number)
		q.answer("", active.ErrDeferred)

		names := append(test.others, test.first)
		for _, way := range waysIn {
			for _, n := range names {
				order, err := way.call(s, n)
				s.check(err)
				wantEqual(t, "name from "+way.rpc, name{order.GetOrderId(), order.GetOrderNumber()}, test.shown)
				wantEqual(t, "amendments", order.GetAmendCount(), 0)
			}
		}
		for _, n := range names {
			wantEqual(t, "ticket of a repeat", s.place(n.order()), ticket)
			_, err := s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: n.id, OrderNumber: n.number})
			wantError(t, err, codes.FailedPrecondition, "ALREADY_STARTED")

			lookup, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: n.id, OrderNumber: n.number})
			s.check(err)
			s.expect("Details", test.shown.id).answer("", nil)
			found, _ := s.resolve(lookup.GetId())
			wantEqual(t, "ticket that a lookup finds", found.GetTicketId(), ticket)
		}
	}
}

func TestNumbersThatOnlyLookAlikeAreDifferentOrders(t *testing.T) {
	s := openShop(t, service.Default{})
	for _, number := range []string{
		"1001", "#1001", "+1001", "-1001", "10 01", "1001.0", "1_001", "0x3e9", "١٠٠١", "eu-1", "EU-1", "a/b", "%", "...",
		"9223372036854775808", "09223372036854775808", "123e4567-e89b-12d3-a456-426614174000", strings.Repeat("é", 128),
	} {
		ticket := s.place(name{0, number}.order())
		order, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderNumber: number})
		s.check(err)
		wantEqual(t, "number", order.GetOrderNumber(), number)
		wantEqual(t, "ticket of "+number, order.GetTicketId(), ticket)
		wantEqual(t, number+" has an id", order.GetOrderId() != 0, number == "1001")
	}
}

func TestALookupWaitsForItsOrderHoweverEachIsSpelled(t *testing.T) {
	s := openShop(t, service.Default{})
	order := name{0, "007"}.order()
	order.StartTime = in(time.Hour)
	s.place(order)
	lookup, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderNumber: "0007"})
	s.check(err)

	_, err = s.AmendOrder(s.ctx, masked(plainOrder(7), "start_time"))
	s.check(err)
	found, _ := s.resolve(lookup.GetId())
	wantEqual(t, "status", found.GetStatus(), confirmed)
	wantEqual(t, "number after an amendment by id", found.GetOrderNumber(), "007")
	wantEqual(t, "ticket of the first contents", s.place(order), found.GetTicketId())
}

func TestABadNumberIsRefusedByEveryWayIn(t *testing.T) {
	s := openShop(t, service.Default{})
	for n, field := range map[name]string{
		{0, "0"}: "order_number", {0, strings.Repeat("0", 30)}: "order_number", {0, "."}: "order_number", {0, ".."}: "order_number",
		{0, "a\n"}: "order_number", {0, "a\x00"}: "order_number", {0, strings.Repeat("x", 257)}: "order_number",
		{1, "2"}: "order_number", {1, "#1"}: "order_number", {-1, "-1"}: "order_id", {}: "order_id",
	} {
		_, err := s.Order(s.ctx, n.order())
		wantError(t, err, codes.InvalidArgument, field)
		_, err = s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: n.id, OrderNumber: n.number})
		wantError(t, err, codes.InvalidArgument, field)
		_, err = s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: n.id, OrderNumber: n.number})
		wantError(t, err, codes.InvalidArgument, field)
		for _, way := range waysIn {
			_, err = way.call(s, n)
			wantError(t, err, codes.InvalidArgument, field)
		}
	}
	for _, way := range waysIn {
		_, err := way.call(s, name{0, "EU-1"})
		wantError(t, err, codes.NotFound, "ORDER_NOT_FOUND")
	}
	wantEqual(t, "orders stored", s.list(&ordersv1.ListOrdersRequest{}), "[]")
}
