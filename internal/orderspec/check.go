package orderspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/window"
)

const (
	// MaxRequestBytes is the length of the largest request, be it one order or a batch.
	MaxRequestBytes = 256 << 10
	// MaxBatch is the most orders in one OrderBatch.
	MaxBatch = 1000

	maxItems    = 1000
	maxMetadata = 64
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

// CheckBatchSize refuses a batch of too many orders.
func CheckBatchSize(orders int) error { return checkCount("orders", orders, MaxBatch) }

func checkCount(field string, count, limit int) error {
	if count > limit {
		return fault.Field(field, "has %d entries, and the limit is %d", count, limit)
	}
	return nil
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
	_, badNumber := Key(order)
	return cmp.Or(
		CheckName("account", order.GetAccount()),
		badNumber,
		checkOptionalCustomer(order.GetCustomer()),
		checkPriority(order.GetPriority()),
		checkCount("metadata", len(order.GetMetadata()), maxMetadata),
		checkItems(order.GetItems()),
		checkPayload(order.GetPayload(), checkFinite),
		checkCurrency(order),
	)
}

// CheckNew refuses what looks like a mistake in an order that passes [CheckFields]. It is
// only for an order that is not stored yet. Stores hold orders that fail it, and those
// can still be repeated and amended.
func CheckNew(order *ordersv1.OrderRequest) error {
	if number := order.GetOrderNumber(); LooksRounded(number) {
		return fault.Field("order_number", "is %.40s, with an exponent, so a spreadsheet may have rounded it; write all its digits", number)
	}
	return cmp.Or(
		checkTrimmed("account", order.GetAccount()),
		checkTrimmed("order_number", order.GetOrderNumber()),
		checkPayload(order.GetPayload(), checkUnrounded),
	)
}

func checkOptionalCustomer(customer string) error {
	if customer == "" {
		return nil
	}
	return CheckCustomer(customer)
}

// CheckCustomer refuses a name that no order can have for its customer.
func CheckCustomer(customer string) error {
	return cmp.Or(CheckName("customer", customer), checkTrimmed("customer", customer))
}

func checkPriority(priority ordersv1.Priority) error {
	if _, known := ordersv1.Priority_name[int32(priority)]; !known {
		return fault.Field("priority", "is %d, and must be PRIORITY_LOW, PRIORITY_HIGH or unset", priority)
	}
	return nil
}

func checkItems(items []*ordersv1.Item) error {
	if err := checkCount("items", len(items), maxItems); err != nil {
		return err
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
