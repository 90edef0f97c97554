package orderspec

import (
	"strings"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

func TestARequestWithoutANameIsToldOfBothFields(t *testing.T) {
	_, err := Key(&ordersv1.GetOrderRequest{})
	if fault.ReasonOf(err) != "INVALID_FIELD" || fault.FieldOf(err) != "order_id" ||
		!strings.Contains(err.Error(), "order_id must be positive, or give an order_number instead") {
		t.Errorf("got %v", err)
	}
}
