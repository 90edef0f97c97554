package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

const (
	maxNameBytes = 256
	maxItems     = 1000
	maxMetadata  = 64
)

// Validate implements active.Validator.
func (*servant) Validate(_ context.Context, _ string, request proto.Message) error {
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		if err := checkOrder(request); err != nil {
			return err
		}
		request.Currency = strings.ToUpper(request.GetCurrency())
	case *ordersv1.FindOrderDetailsRequest:
		return checkOrderID(request.GetOrderId())
	}
	return nil
}

func checkOrder(order *ordersv1.OrderRequest) error {
	if problem := nameProblem(order.GetAccount()); problem != "" {
		return fault.Field("account", "%s", problem)
	}
	if err := checkOrderID(order.GetOrderId()); err != nil {
		return err
	}
	if count := len(order.GetMetadata()); count > maxMetadata {
		return fault.Field("metadata", "has %d entries, and the limit is %d", count, maxMetadata)
	}
	if err := checkItems(order.GetItems()); err != nil {
		return err
	}
	return checkCurrency(order)
}

func checkOrderID(id int64) error {
	if id <= 0 {
		return fault.Field("order_id", "must be positive")
	}
	return nil
}

func checkItems(items []*ordersv1.Item) error {
	if len(items) > maxItems {
		return fault.Field("items", "has %d entries, and the limit is %d", len(items), maxItems)
	}
	for i, item := range items {
		if problem := nameProblem(item.GetSku()); problem != "" {
			return fault.Field(fmt.Sprintf("items[%d].sku", i), "%s", problem)
		}
		if item.GetQuantity() <= 0 {
			return fault.Field(fmt.Sprintf("items[%d].quantity", i), "must be positive")
		}
	}
	switch total := totalOf(items); {
	case total.Sign() < 0:
		return fault.Field("items", "add up to %v, and the total must not be negative", total)
	case !total.IsInt64():
		return fault.Field("items", "add up to %v, and the total overflows int64", total)
	}
	return nil
}

func checkCurrency(order *ordersv1.OrderRequest) error {
	notLetter := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) }
	priced := func(item *ordersv1.Item) bool { return item.GetUnitPrice() != 0 }
	switch currency := order.GetCurrency(); {
	case currency == "" && slices.ContainsFunc(order.GetItems(), priced):
		return fault.Field("currency", "is required when an item has a price")
	case currency != "" && (len(currency) != 3 || strings.ContainsFunc(currency, notLetter)):
		return fault.Field("currency", "must be three letters, such as EUR")
	}
	return nil
}

// nameProblem says what is wrong with an account or sku, if anything.
func nameProblem(name string) string {
	switch {
	case name == "":
		return "is required"
	case len(name) > maxNameBytes:
		return fmt.Sprintf("has %d bytes, and the limit is %d", len(name), maxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		return "must not contain control characters"
	}
	return ""
}
