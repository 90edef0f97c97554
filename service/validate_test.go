package service_test

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/service"
)

func item(quantity, price int64) *ordersv1.Item {
	return &ordersv1.Item{Sku: "sku", Quantity: quantity, UnitPrice: price}
}

func basket(items ...*ordersv1.Item) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{Account: "ann", OrderId: 1, Currency: "EUR", Items: items}
}

func entries(count int) map[string]string {
	metadata := map[string]string{}
	for i := range count {
		metadata[strconv.Itoa(i)] = "value"
	}
	return metadata
}

func TestInvalidOrderNamesItsFieldAndIsNotStored(t *testing.T) {
	s := openShop(t, service.Default{})
	for _, test := range []struct {
		field string
		order *ordersv1.OrderRequest
	}{
		{"account", &ordersv1.OrderRequest{OrderId: 1}},
		{"account", &ordersv1.OrderRequest{OrderId: 1, Account: strings.Repeat("é", 128) + "x"}},
		{"account", &ordersv1.OrderRequest{OrderId: 1, Account: "ann\n"}},
		{"account", &ordersv1.OrderRequest{OrderId: 1, Account: "a\x00"}},
		{"account", &ordersv1.OrderRequest{OrderId: 1, Account: "a\u009b"}},
		{"order_id", plainOrder(0)},
		{"order_id", plainOrder(-1)},
		{"metadata", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Metadata: entries(65)}},
		{"items", basket(slices.Repeat([]*ordersv1.Item{item(1, 1)}, 1001)...)},
		{"items[1].sku", basket(item(1, 1), &ordersv1.Item{Quantity: 1})},
		{"items[0].sku", basket(&ordersv1.Item{Sku: strings.Repeat("x", 257), Quantity: 1})},
		{"items[0].sku", basket(&ordersv1.Item{Sku: "\x1b[2J", Quantity: 1})},
		{"items[0].quantity", basket(item(0, 1))},
		{"items[1].quantity", basket(item(1, 1), item(-1, -1))},
		{"items", basket(item(1, 100), item(1, -101))},
		{"items", basket(item(1, math.MaxInt64), item(1, 1))},
		{"items", basket(item(1<<32, 1<<32))}, // which wraps to zero
		{"currency", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Items: []*ordersv1.Item{item(1, 1), item(1, -1)}}},
		{"currency", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Currency: "EURO"}},
		{"currency", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Currency: "978"}},
		{"currency", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Currency: "éu"}}, // three bytes
	} {
		_, err := s.Order(s.ctx, test.order)
		wantError(t, err, codes.InvalidArgument, test.field)
	}
	wantEqual(t, "orders stored", s.list(&ordersv1.ListOrdersRequest{}), "[]")
}

func TestTotalsAndOrdersAtTheLimits(t *testing.T) {
	s := openShop(t, service.Default{})
	for i, test := range []struct {
		total int64
		order *ordersv1.OrderRequest
	}{
		{0, plainOrder(1)},
		{0, &ordersv1.OrderRequest{Account: "ann", Items: []*ordersv1.Item{item(3, 0)}}}, // free, so without a currency
		{0, &ordersv1.OrderRequest{Account: strings.Repeat("é", 128), Metadata: entries(64)}},
		{2598, basket(item(2, 999), item(1, 600))},
		{0, basket(item(2, -50), item(1, 100))},
		{1000, basket(slices.Repeat([]*ordersv1.Item{item(1, 1)}, 1000)...)},
		{math.MaxInt64, basket(item(2, math.MaxInt64), item(1, -math.MaxInt64))}, // only a step on the way overflows
	} {
		test.order.OrderId = math.MaxInt64 - int64(i)
		s.place(test.order)
		wantEqual(t, "total", s.await(test.order.GetOrderId(), confirmed).GetTotal(), test.total)
	}
}

func TestOrderIDMustBePositiveEverywhere(t *testing.T) {
	s := openShop(t, service.Default{})
	_, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{})
	wantError(t, err, codes.InvalidArgument, "order_id")
	_, err = s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderId: -1})
	wantError(t, err, codes.InvalidArgument, "order_id")
	_, err = s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{})
	wantError(t, err, codes.InvalidArgument, "order_id")
}
