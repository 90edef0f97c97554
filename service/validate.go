package service

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/naming"
)

const (
	maxNameBytes     = 256
	maxItems         = 1000
	maxMetadata      = 64
	maxPayloadLevels = 32
)

// Validate implements active.Validator.
func (s *servant) Validate(ctx context.Context, _ string, request proto.Message) error {
	// A replica of the first release would drop these fields, and serve the wrong order.
	var usesNewFields bool
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		if err := checkOrder(request); err != nil {
			return err
		}
		request.Currency = strings.ToUpper(request.GetCurrency())
		request.OrderId, request.OrderNumber = storedName(request)
		if len(request.GetPayload().GetFields()) == 0 {
			request.Payload = nil
		}
		usesNewFields = request.GetOrderNumber() != "" || request.GetPayload() != nil
	case *ordersv1.FindOrderDetailsRequest:
		key, err := keyOf(request)
		if err != nil {
			return err
		}
		request.OrderId, request.OrderNumber = naming.Fields(key)
		usesNewFields = request.GetOrderNumber() != ""
	}
	if usesNewFields {
		return s.runtime.Upgrade(ctx)
	}
	return nil
}

func checkOrder(order *ordersv1.OrderRequest) error {
	if problem := nameProblem(order.GetAccount()); problem != "" {
		return fault.Field("account", "%s", problem)
	}
	if _, err := keyOf(order); err != nil {
		return err
	}
	if count := len(order.GetMetadata()); count > maxMetadata {
		return fault.Field("metadata", "has %d entries, and the limit is %d", count, maxMetadata)
	}
	if err := checkItems(order.GetItems()); err != nil {
		return err
	}
	if payload := order.GetPayload(); payload != nil {
		if problem := payloadProblem(structpb.NewStructValue(payload), 1); problem != "" {
			return fault.Field("payload", "%s", problem)
		}
	}
	return checkCurrency(order)
}

// payloadProblem says what keeps a value at a level from being sent as JSON, if anything.
func payloadProblem(value *structpb.Value, level int) string {
	var inner iter.Seq[*structpb.Value]
	switch kind := value.GetKind().(type) {
	case nil:
		return "has a value of no kind"
	case *structpb.Value_NumberValue:
		if math.IsNaN(kind.NumberValue) || math.IsInf(kind.NumberValue, 0) {
			return fmt.Sprintf("has the number %v, which JSON cannot hold", kind.NumberValue)
		}
		return ""
	case *structpb.Value_StructValue:
		inner = maps.Values(kind.StructValue.GetFields())
	case *structpb.Value_ListValue:
		inner = slices.Values(kind.ListValue.GetValues())
	default:
		return ""
	}
	if level > maxPayloadLevels {
		return fmt.Sprintf("is more than %d levels deep", maxPayloadLevels)
	}
	for value := range inner {
		if problem := payloadProblem(value, level+1); problem != "" {
			return problem
		}
	}
	return ""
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

// nameProblem says what is wrong with an account, sku or order number, if anything.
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
