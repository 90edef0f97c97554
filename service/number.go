package service

import (
	"strconv"

	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/naming"
)

// named is a request that names an order.
type named interface {
	GetOrderId() int64
	GetOrderNumber() string
}

// keyOf returns the key of the order that a request names, by either field.
func keyOf(request named) (string, error) {
	id, number := request.GetOrderId(), request.GetOrderNumber()
	if id < 0 || (id == 0 && number == "") {
		return "", fault.Field("order_id", "must be positive")
	}
	if number == "" {
		return strconv.FormatInt(id, 10), nil
	}
	switch key, problem := naming.Key(number), nameProblem(number); {
	case problem != "":
		return "", fault.Field("order_number", "%s", problem)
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

// storedName returns the two fields as they are stored. The id is set whenever the
// order has one, since the runtime takes the key from it. The number is set only
// if it says more than the id.
func storedName(request named) (id int64, number string) {
	if request.GetOrderNumber() == "" {
		return request.GetOrderId(), ""
	}
	return naming.Fields(request.GetOrderNumber())
}
