package test

import (
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestANewAddressLeavesAPreorderAsItWas(t *testing.T) {
	t.Parallel()
	api := jsonAPIOf(t, harness.Start(t))
	api.call("POST /v1/orders", `{"orderId": 1, "account": "hello", "startTime": "2200-01-01T00:00:00Z", "items": [{"sku": "tea", "quantity": 1}],
		"payload": {"shipTo": {"street_name": "Old Road", "city": "Bonn"}}}`).ok()
	const moved = `"payload": {"shipTo": {"street_name": "New Road"}}`
	api.call("POST /v1/orders/1:amend", `{"order": {"account": "hello", `+moved+`}}`).refused(400, "MASK_REQUIRED", "items, payload.shipTo.city, start_time")

	order := decodeAnswer(api.call("POST /v1/orders/1:amend", `{"updateMask": "payload.shipTo.street_name", "order": {`+moved+`}}`), new(ordersv1.OrderDetails))
	address := order.GetPayload().GetFields()["shipTo"].GetStructValue().AsMap()
	if address["street_name"] != "New Road" || address["city"] != "Bonn" || len(order.GetItems()) != 1 || order.GetStartTime() == nil {
		t.Errorf("the amended order is %v", order)
	}
}
