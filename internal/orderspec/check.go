package orderspec

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/window"
)

const (
	// MaxRequestBytes is the length of the largest request, be it one order or a batch.
	MaxRequestBytes = 256 << 10
	// MaxBatch is the most orders in one OrderBatch.
	MaxBatch = 1000

	maxNameBytes     = 256
	maxItems         = 1000
	maxMetadata      = 64
	maxPayloadLevels = 32
)

// Check is for a client that asks no server. To [CheckFields] it adds the checks that
// the server makes of every request: those of its size and its times.
func Check(order *ordersv1.OrderRequest) error {
	if size := proto.Size(order); size > MaxRequestBytes {
		return status.Errorf(codes.ResourceExhausted, "the order has %d bytes, and none may be larger than %d", size, MaxRequestBytes)
	}
	if err := CheckFields(order); err != nil {
		return err
	}
	fields := order.ProtoReflect().Descriptor().Fields()
	_, _, err := window.Of(order, fields.ByName("start_time"), fields.ByName("expire_time"))
	return err
}

// Normalize gives a valid order the form in which it is stored and compared. The id is
// set whenever the order has one, since the runtime takes the key from it. The number
// is set only if it says more than the id.
func Normalize(order *ordersv1.OrderRequest) {
	order.Currency = strings.ToUpper(order.GetCurrency())
	if order.GetOrderNumber() != "" {
		order.OrderId, order.OrderNumber = NumberFields(order.GetOrderNumber())
	}
	if len(order.GetPayload().GetFields()) == 0 {
		order.Payload = nil
	}
}

// CheckFields returns the error with which the server refuses an order's contents, if any.
func CheckFields(order *ordersv1.OrderRequest) error {
	if err := CheckName("account", order.GetAccount()); err != nil {
		return err
	}
	if _, err := Key(order); err != nil {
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
		if err := CheckName(fmt.Sprintf("items[%d].sku", i), item.GetSku()); err != nil {
			return err
		}
		if item.GetQuantity() <= 0 {
			return fault.Field(fmt.Sprintf("items[%d].quantity", i), "must be positive")
		}
	}
	switch total := Total(items); {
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

// Total is exact, so that whether a total fits does not depend on the order of the items.
func Total(items []*ordersv1.Item) *big.Int {
	var total, line, quantity, price big.Int
	for _, item := range items {
		total.Add(&total, line.Mul(quantity.SetInt64(item.GetQuantity()), price.SetInt64(item.GetUnitPrice())))
	}
	return &total
}
