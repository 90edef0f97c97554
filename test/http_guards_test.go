package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestHTTPRefusesWhatWouldBeMisread(t *testing.T) {
	api := jsonAPIOf(t, harness.Start(t, "--start-paused"))
	api.place("1")
	for fields, words := range map[string]string{
		`"currency": "EUR", "items": [{"sku": "tea", "quantity": 1, "unitPrice": 20.00}]`: "items[0].unitPrice is 20.00, but must be in minor units",
		`"payload": {"id": 1790463528817405953}`:                                          "payload.id is 1790463528817405953, which would be rounded; put it in quotes",
	} {
		api.call("POST /v1/orders", `{"account": "hello", "orderId": 2, `+fields+`}`).refused(400, "INVALID_FIELD", words)
		api.call("POST /v1/orders/1:amend", `{"order": {"account": "hello", `+fields+`}}`).refused(400, "INVALID_FIELD", "order."+words)
	}
	for order, words := range map[string]string{
		`{"account": "hello", "orderId": 1.23457E+15}`:       "orderId is 1.23457E+15",
		`{"account": "hello", "orderNumber": "1.23457E+15"}`: "a spreadsheet may have rounded it",
		`{"account": "hello", "orderNumber": "EU-1 "}`:       "order_number must not begin or end with a space",
		`{"account": "hello\u00a0", "orderId": 3}`:           "account must not begin or end with a space",
	} {
		api.call("POST /v1/orders", order).refused(400, "INVALID_FIELD", words)
	}
	api.call("GET /v1/orders?customer=", "").refused(400, "INVALID_FIELD", "customer is required")
	api.call("POST /v1/orders", `{"account": "hello", "orderId": 4, "priority": "urgent"}`).refused(400, "MALFORMED_REQUEST", "priority")
	api.call("POST /v1/orders/1:amend", `{"updateMask": "priority", "order": {"priority": 7}}`).refused(400, "INVALID_FIELD", "priority is 7")
	if stored := decodeAnswer(api.call("GET /v1/orders", ""), new(ordersv1.ListOrdersResponse)).GetOrders(); len(stored) != 1 || stored[0].GetAmendCount() != 0 {
		t.Errorf("the store holds %v", stored)
	}
}

func TestHTTPBatchRefusesOnlyTheOrdersThatCannotBeRead(t *testing.T) {
	api := jsonAPIOf(t, harness.Start(t))
	bad := map[int]struct{ order, reason, words string }{
		0:  {`null`, "MALFORMED_REQUEST", "the order is not a valid OrderRequest"},
		17: {`{"account": "a", "orderId": 18, "items": [{"sku": "tea", "quantity": "two"}]}`, "INVALID_FIELD", `items[0].quantity is "two"`},
		20: {`{"orderId": 21}`, "INVALID_FIELD", "account is required"},
		30: {`{"account": "a", "orderId": 31, "colour": "red"}`, "MALFORMED_REQUEST", `OrderRequest: unknown field "colour"`},
		49: {`{"account": "a", "orderId": 50, "currency": "EUR", "items": [{"sku": "tea", "quantity": 1, "unitPrice": 20.00}]}`, "INVALID_FIELD", "minor units"},
	}
	orders := make([]string, 50)
	for i := range orders {
		if orders[i] = bad[i].order; orders[i] == "" {
			orders[i] = fmt.Sprintf(`{"account": "a", "orderId": %d}`, i+1)
		}
	}
	batch := func(orders []string) string { return `{"orders": [` + strings.Join(orders, ",") + `]}` }
	results := decodeAnswer(api.call("POST /v1/orders:batch", batch(orders)), new(ordersv1.OrderBatchResponse)).GetResults()
	if len(results) != len(orders) {
		t.Fatalf("got %d results", len(results))
	}
	for i, result := range results {
		stored := api.call(fmt.Sprintf("GET /v1/orders/%d", i+1), "")
		if want, isBad := bad[i]; isBad {
			stored.refused(404, "ORDER_NOT_FOUND", "")
			if result.GetReason() != want.reason || !strings.Contains(result.GetFailure().GetMessage(), want.words) {
				t.Errorf("order %d got {%v}, want %s and %q", i+1, result, want.reason, want.words)
			}
		} else if ticket := decodeAnswer(stored, new(ordersv1.OrderDetails)).GetTicketId(); ticket != result.GetTicketId() {
			t.Errorf("order %d got {%v}, and has the ticket %s", i+1, result, ticket)
		}
	}

	api.call("POST /v1/orders:batch", `{"orders": [{"account": "a", "orderId": 99}, {]}`).refused(400, "MALFORMED_REQUEST", "line 1:47")
	api.call("POST /v1/orders:batch", `{"orders": [], "orders": []}`).refused(400, "MALFORMED_REQUEST", "duplicate")
	api.call("POST /v1/orders:batch", `{"orders": {}}`).refused(400, "INVALID_FIELD", "orders is an object, but must be a list")
	api.call("POST /v1/orders:batch", batch(slices.Repeat([]string{"1"}, 1001))).refused(400, "INVALID_FIELD", "the limit is 1000")
}

func TestHTTPChangesOneSettingOfALimit(t *testing.T) {
	api := jsonAPIOf(t, harness.Start(t))
	const limit = `"limit": {"method": "/orders.v1.OrderService/Order", "group": "hello", `
	api.call("POST /v1/pool:setLimit", `{`+limit+`"paused": true}}`).ok()
	pool := decodeAnswer(api.call("POST /v1/pool:setLimit", `{"updateMask": "maxRunning, max_unfinished", `+limit+`"maxRunning": 4, "maxUnfinished": 9}}`), new(activev1.Pool))
	if limits := pool.GetLimits(); len(limits) != 1 || !limits[0].GetPaused() || limits[0].GetMaxRunning() != 4 || limits[0].GetMaxUnfinished() != 9 {
		t.Errorf("the limits are %v", limits)
	}
}

func TestImportAndItsDryRunHaveTheGuardsOfTheAPI(t *testing.T) {
	ctl := operator{t, harness.Start(t).Addr}
	file := importFile(t, `{"orderNumber": "EU-1", "account": "a"}
{"orderNumber": "EU-1 ", "account": "a"}
{"orderNumber": "1.23457E+15", "account": "a"}
{"orderNumber": "EU-2", "account": "a", "payload": {"rate": 0.12345678901234567890}}`)
	problems := []string{`^line 2: .*with a space`, `^line 3: .*rounded`, `^line 4: payload.rate .*in quotes`}
	ctl.run(2, "import", file, "--dry-run").prints("1 would be submitted, 3 bad").warns(problems...)
	ctl.run(2, "import", file).prints("1 accepted, 3 bad").warns(problems...)
}
