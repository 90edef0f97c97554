package orderspec

import (
	"strings"
	"testing"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

var badValues = []struct{ order, field, advice string }{
	{`{"items": [{"unitPrice": 20.00}]}`, "items[0].unitPrice", "is 20.00, but must be in minor units"},
	{`{"items": [{}, {"unit_price": "1.000"}]}`, "items[1].unit_price", "2000 for 20.00 EUR"},
	{`{"items": [{"unit\u0050rice": 2e3}]}`, "items[0].unitPrice", "minor units"},
	{`{"items": [{"unitPrice": "20\u002e00"}]}`, "items[0].unitPrice", "minor units"},
	{`{"orderId": 1.23457E+15}`, "orderId", "digits alone"},
	{`{"order_id": "1001.0"}`, "order_id", "digits alone"},
	{`{"orderId": "#1001"}`, "orderId", "goes in orderNumber"},
	{`{"items": [{"quantity": 1e3}]}`, "items[0].quantity", "digits alone"},
	{`{"items": [{"quantity": 2.000}]}`, "items[0].quantity", "digits alone"},
	{`{"items": [{"quantity": [2]}]}`, "items[0].quantity", "is a list"},
	{`{"payload": {"id": 1790463528817405953}}`, "payload.id", "put it in quotes"},
	{`{"payload": {"a": [0, {"b": -9007199254740993}]}}`, "payload.a[1].b", "put it in quotes"},
	{`{"payload": {"id": 1.790463528817405953e18}}`, "payload.id", "put it in quotes"},
	{`{"payload": {"id": 1152921504606846976}}`, "payload.id", "put it in quotes"}, // A float holds it, but is written with other digits.
	{`{"payload": {"rate": 0.12345678901234567890}}`, "payload.rate", "put it in quotes"},
	{`{"payload": {"id": 36028797018963968}}`, "payload.id", "put it in quotes"}, // So is this, though it has only 17.
	{`{"payload": {"rate": 0.10000000000000002001}}`, "payload.rate", "put it in quotes"},
	{`{"payload": {"rate": 19.989999999999999}}`, "payload.rate", "put it in quotes"},
	{`{"payload": {"tiny": 1e-999999999}}`, "payload.tiny", "put it in quotes"},
	{`{"payload": {"huge": 1e400}}`, "payload.huge", "put it in quotes"},
	{`{"payload": [1]}`, "payload", "must be an object"},
	{`{"metadata": {"gift": true}}`, "metadata.gift", "is true, but must be text in quotes"},
	{`{"metadata": {"note": null}}`, "metadata.note", "is null"},
	{`{"orderNumber": 1001}`, "orderNumber", "text in quotes"},
	{`{"items": {"sku": "tea"}}`, "items", "is an object, but must be a list"},
	{`{"items": [null]}`, "items[0]", "must be an object"},
	{`{"startTime": 1798192800}`, "startTime", "text in quotes"},
}

func TestABadValueIsNamedWithWhatToWrite(t *testing.T) {
	for _, test := range badValues {
		err := Unmarshal([]byte(test.order), new(ordersv1.OrderRequest))
		if fault.FieldOf(err) != test.field || !strings.Contains(status.Convert(err).Message(), test.advice) {
			t.Errorf("%s: got %v, want %s and %q", test.order, err, test.field, test.advice)
		}
	}
}

func TestNumbersThatKeepTheirValueAreTaken(t *testing.T) {
	for _, order := range []string{
		`{"orderId": 9223372036854775807, "items": [{"quantity": 2.0, "unitPrice": -50}, {"quantity": "2", "unitPrice": "1299"}]}`,
		`{"orderId": null, "items": null, "metadata": null, "payload": null, "startTime": null}`,
		`{"payload": {"a": [0, -0.0, 0e5, 0.1, 19.99, 20.00, 1.5E3, 100, 0.30000000000000004, 1e-7, 6.02e23, 5e-324, 9007199254740992, 10000000000000000000]}}`,
		`{"payload": {"a": [19.989999999999998, 0.10000000000000001, -9.9999999999999995e-08]}}`,
		`{"payload": {"id": "1790463528817405953", "unitPrice": 20.00, "orderId": 1.5, "note": null}, "metadata": {"unitPrice": "20.00"}}`,
	} {
		if err := Unmarshal([]byte(order), new(ordersv1.OrderRequest)); err != nil {
			t.Errorf("%s: %v", order, err)
		}
	}
}

func FuzzUnmarshalTakesNoMoreThanProtojson(f *testing.F) {
	for _, test := range badValues {
		f.Add([]byte(test.order))
	}
	f.Add([]byte(`{"account": "a", "items": [{"sku": "tea", "quantity": 1},], "payload": {"a": [1, {}]}}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		if same, _ := Rewrite(document, func(_ string, value []byte) ([]byte, error) { return value, nil }); string(same) != string(document) {
			t.Errorf("rewriting nothing gave %q", same)
		}
		var got, want ordersv1.OrderRequest
		if Unmarshal(document, &got) == nil && (protojson.Unmarshal(document, &want) != nil || !proto.Equal(&got, &want)) {
			t.Errorf("got {%v}, want {%v}", &got, &want)
		}
	})
}
