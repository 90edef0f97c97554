package orderspec

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/orderd/orderd/internal/fault"
)

// NotificationMethod is the method in the tickets that deliver order events. It is no RPC.
const NotificationMethod = "/orders.v1.Notifications/Deliver"

// Named is a request that names an order.
type Named interface {
	GetOrderId() int64
	GetOrderNumber() string
}

// Key returns the key of the order that a request names, by either field.
func Key(request Named) (string, error) {
	id, number := request.GetOrderId(), request.GetOrderNumber()
	if id == 0 && number == "" {
		return "", fault.Field("order_id", "must be positive, or give an order_number instead")
	}
	if id < 0 {
		return "", fault.Field("order_id", "must be positive")
	}
	if number == "" {
		return strconv.FormatInt(id, 10), nil
	}
	switch key, err := KeyOfNumber(number), CheckName("order_number", number); {
	case err != nil:
		return "", err
	case key == "0":
		return "", fault.Field("order_number", "must not be all zeros")
	case key == "." || key == "..": // No URL could name it.
		return "", fault.Field("order_number", "must not be %q", key)
	case id != 0 && key != strconv.FormatInt(id, 10):
		return "", fault.Field("order_number", "names another order than order_id %d: set only one of them", id)
	default:
		return key, nil
	}
}

// OrderID returns the order id that an order number also is, if it is only digits
// and fits. Leading zeros make no difference.
func OrderID(number string) (id int64, ok bool) {
	if strings.Trim(number, "0123456789") != "" {
		return 0, false
	}
	id, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return 0, false
	}
	return id, true
}

// KeyOfNumber returns the key that the tickets of an order have, however its number is spelled.
func KeyOfNumber(number string) string {
	if id, ok := OrderID(number); ok {
		return strconv.FormatInt(id, 10)
	}
	return number
}

// NumberFields returns the order_id and order_number with which a request names an
// order. A plain id goes as order_id alone.
func NumberFields(number string) (id int64, spelled string) {
	if id, _ = OrderID(number); id > 0 && strconv.FormatInt(id, 10) == number {
		return id, ""
	}
	return id, number
}

// withExponent leaves out 12E14, which may be a real order number.
var withExponent = regexp.MustCompile(`^\d+([.,]\d+[eE][+-]?|[eE]\+)\d+$`)

// LooksRounded reports whether text is a long number as a spreadsheet shortens it, such as 1.23457E+15.
func LooksRounded(text string) bool { return withExponent.MatchString(text) }
