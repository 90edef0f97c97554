package orderspec

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/orderd/orderd/internal/fault"
)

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

// CheckName checks a field that holds an account, a sku or an order number.
func CheckName(field, name string) error {
	switch {
	case name == "":
		return fault.Field(field, "is required")
	case len(name) > maxNameBytes:
		return fault.Field(field, "has %d bytes, and the limit is %d", len(name), maxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fault.Field(field, "must not contain control characters")
	}
	return nil
}
