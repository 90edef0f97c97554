package main

import (
	"fmt"
	"strconv"

	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// An orderForm makes the order with a serial number.
type orderForm func(n int64) *ordersv1.OrderRequest

// orderID gives every order an id of the same length, however full the store.
func orderID(n int64) int64 { return 1_000_000_000 + n }

// orderNumber is unique to n, and lands anywhere in an index, as a random one would.
func orderNumber(n int64) string { return fmt.Sprintf("%016X", uint64(n)*0x9E3779B97F4A7C15) }

// accounts is how many accounts a run's orders are spread over.
type accounts int64

const (
	merchants accounts = 1000
	// customers are so many that each order has its own.
	customers accounts = 1_000_000_000
)

// of returns the account of an order. Multiplying by a big number that is coprime to
// the count gives orders that are sent together accounts far apart in an index.
func (a accounts) of(order int64) string {
	return "account-" + strconv.FormatInt(order*618_033_991%int64(a), 10)
}

var items = []*ordersv1.Item{
	{Sku: "coffee-1kg", Quantity: 2, UnitPrice: 1299},
	{Sku: "filter-100", Quantity: 1, UnitPrice: 450},
}

func newOrder(n int64, among accounts) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{OrderId: orderID(n), Account: among.of(n), Items: items, Currency: "EUR"}
}

func plainOrder(n int64) *ordersv1.OrderRequest { return newOrder(n, merchants) }

// realOrder is what a shop sends. Each customer places about four of a million.
func realOrder(n int64) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{
		OrderNumber: orderNumber(n), Account: merchants.of(n), Customer: orderNumber(n%250_000) + "@example.com",
		Items: items, Currency: "EUR", Payload: twoAddresses,
	}
}

// largeOrder is a wholesaler's: 100 items, each with an address of its own.
func largeOrder(n int64) *ordersv1.OrderRequest {
	order := realOrder(n)
	order.Items, order.Payload = manyItems, manyAddresses
	return order
}

var (
	twoAddresses             = addressesFor("billing", "shipping")
	manyItems, manyAddresses = wholesale(100)
)

func wholesale(size int) (items []*ordersv1.Item, _ *structpb.Struct) {
	skus := make([]string, size)
	for i := range skus {
		skus[i] = "article-" + strconv.Itoa(i)
		items = append(items, &ordersv1.Item{Sku: skus[i], Quantity: 12, UnitPrice: 1299})
	}
	return items, addressesFor(skus...)
}

func addressesFor(purposes ...string) *structpb.Struct {
	text := structpb.NewStringValue
	payload := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for _, purpose := range purposes {
		payload.Fields[purpose] = structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{
			"name": text("Ada Lovelace"), "street": text("12 St James's Square"), "city": text("London"),
			"postcode": text("SW1Y 4JH"), "country": text("GB"), "phone": text("+44 20 7946 0123"),
		}})
	}
	return payload
}

// next returns the server's next order, in the fields that the server knows.
func (s *server) next(form orderForm) *ordersv1.OrderRequest {
	order := form(s.sent.Add(1))
	if s.old {
		order.Customer = "" // The release has no such field.
	}
	return order
}
