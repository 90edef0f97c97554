package orderspec

import (
	"strconv"
	"strings"
)

// NotificationMethod is the method in the tickets that deliver order events. It is no RPC.
const NotificationMethod = "/orders.v1.Notifications/Deliver"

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
// order. A plain id goes as order_id alone, which every release understands.
func NumberFields(number string) (id int64, spelled string) {
	if id, _ = OrderID(number); id > 0 && strconv.FormatInt(id, 10) == number {
		return id, ""
	}
	return id, number
}
