package service_test

import (
	"context"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/active"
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
		{"customer", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Customer: strings.Repeat("x", 257)}},
		{"customer", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Customer: "bo\n"}},
		{"customer", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Customer: " bo"}},
		{"priority", &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Priority: 3}},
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

// storeUnchecked returns a store with an order that no check has seen.
func storeUnchecked(t *testing.T, order *ordersv1.OrderRequest) (store string) {
	s := &shop{t: t}
	store = filepath.Join(t.TempDir(), "orders.db")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	runtime, err := active.Open(ctx, active.Config{Store: store, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	ordersv1.RegisterOrderServiceServer(runtime, ordersv1.UnimplementedOrderServiceServer{})
	ended := make(chan error)
	go func() { ended <- runtime.Run(ctx) }()
	s.check(runtime.Submit(ctx, ordersv1.OrderService_Order_FullMethodName, []proto.Message{order})[0].Err)
	stop()
	s.check(<-ended)
	s.check(runtime.Close())
	return store
}

func TestAStoredOrderThatWouldBeRefusedAsNewStaysReachable(t *testing.T) {
	const number, account = "EU-1 ", "ann\u00a0"
	order := &ordersv1.OrderRequest{OrderNumber: number, Account: account, StartTime: in(time.Hour), Payload: &structpb.Struct{
		Fields: map[string]*structpb.Value{"id": structpb.NewNumberValue(1790463528817405953)},
	}}
	s := openShopOn(t, storeUnchecked(t, order), service.Default{})

	stored, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderNumber: number})
	s.check(err)
	wantEqual(t, "ticket of a repeat", s.place(order), stored.GetTicketId())
	wantEqual(t, "orders of the account", s.list(&ordersv1.ListOrdersRequest{Account: account}), "[0]")
	_, err = s.Order(s.ctx, &ordersv1.OrderRequest{OrderNumber: number, Account: account})
	wantError(t, err, codes.AlreadyExists, "CONFLICTING_CALL")
	_, err = s.Order(s.ctx, &ordersv1.OrderRequest{OrderNumber: "EU-2", Account: account})
	wantError(t, err, codes.InvalidArgument, "account")

	amended := proto.CloneOf(order)
	amended.Currency = "EUR"
	_, err = s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: amended})
	s.check(err)
	wantEqual(t, "ticket of the first contents", s.place(order), stored.GetTicketId())
	_, err = s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{OrderNumber: number, Answer: &ordersv1.CompleteOrderRequest_Receipt{}})
	wantError(t, err, codes.FailedPrecondition, "NOT_STARTED")
	_, err = s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderNumber: number})
	s.check(err)
	lookup, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderNumber: number})
	s.check(err)
	found, _ := s.resolve(lookup.GetId())
	wantEqual(t, "ticket that a lookup finds", found.GetTicketId(), stored.GetTicketId())
	_, err = s.EraseOrder(s.ctx, &ordersv1.EraseOrderRequest{OrderNumber: number})
	s.check(err)
	_, err = s.Order(s.ctx, order)
	wantError(t, err, codes.AlreadyExists, "ORDER_ERASED")
}
