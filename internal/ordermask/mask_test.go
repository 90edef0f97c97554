package ordermask

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// parse reads the members of an order's JSON object.
func parse(t *testing.T, members string) *ordersv1.OrderRequest {
	t.Helper()
	order := new(ordersv1.OrderRequest)
	if err := protojson.Unmarshal([]byte("{"+members+"}"), order); err != nil {
		t.Fatal(err)
	}
	return order
}

func TestMerge(t *testing.T) {
	const start = `"startTime":"2030-01-01T00:00:00Z"`
	for _, test := range []struct{ order, source, paths, want string }{
		{`"currency":"EUR","items":[{"sku":"a"}]`, `"currency":"USD","items":[{"sku":"b"}]`, "items", `"currency":"EUR","items":[{"sku":"b"}]`},
		{start + `,"currency":"EUR"`, ``, "start_time", `"currency":"EUR"`},
		{``, start, "startTime", start},
		{start, `"currency":"EUR"`, "*", `"currency":"EUR"`},
		{`"metadata":{"a":"1","b":"2"}`, `"metadata":{"c":"3"}`, "metadata", `"metadata":{"c":"3"}`},
		{`"metadata":{"a":"1","b":"2"}`, `"metadata":{"a":"1","c.D":""}`, "metadata.b metadata.c.D", `"metadata":{"a":"1","c.D":""}`},
		{`"payload":{"to":{"a":1,"b":2},"c":3}`, `"payload":{"to":{"a":9},"c":9}`, "payload.to.a", `"payload":{"to":{"a":9,"b":2},"c":3}`},
		{`"payload":{"to":{"a":1,"b":2}}`, `"payload":{"to":{"a":9}}`, "payload.to", `"payload":{"to":{"a":9}}`},
		{`"payload":{"to":{"a":1,"b":2}}`, ``, "payload.to.a", `"payload":{"to":{"b":2}}`},
		{`"payload":{"a":1}`, `"payload":{"a":null}`, "payload.a", `"payload":{"a":null}`},
		{`"payload":{"to":null}`, `"payload":{"to":{"a":1}}`, "payload.to.a", `"payload":{"to":{"a":1}}`},
		{``, `"payload":{"shipTo":{"zip_code":1}}`, "payload.shipTo.zip_code", `"payload":{"shipTo":{"zip_code":1}}`},
		{``, ``, "payload.a.b metadata.c", ``},
		{`"payload":{"old":1}`, `"payload":{"a":{"b":1}}`, "payload.a.b payload payload.a.c", `"payload":{"a":{"b":1}}`},
	} {
		order, source := parse(t, test.order), parse(t, test.source)
		got, err := Merge(order, source, strings.Fields(test.paths))
		if err != nil || !proto.Equal(got, parse(t, test.want)) {
			t.Errorf("%+v: got {%v}, %v", test, got, err)
		}
		if !proto.Equal(order, parse(t, test.order)) || !proto.Equal(source, parse(t, test.source)) {
			t.Errorf("%+v: Merge changed its arguments", test)
		}
	}
}

func TestMergeRefusesPathsThatNameNothing(t *testing.T) {
	order, source := parse(t, `"payload":{"list":[1],"text":"a"}`), parse(t, `"payload":{"number":1}`)
	for _, path := range []string{
		"", "colour", "Items", "order.items", "items.0", "items.sku", "start_time.seconds", "metadata.", "payload.", "payload..a", "payload.a.",
		"payload.list.0", "payload.text.a", "payload.number.a", "*.a",
	} {
		if got, err := Merge(order, source, []string{path}); err == nil || !strings.Contains(err.Error(), `"`+path+`"`) {
			t.Errorf("%q: got {%v}, %v", path, got, err)
		}
	}
}

func TestCompare(t *testing.T) {
	for _, test := range []struct{ before, after, changed, emptied string }{
		{`"payload":{"a":1,"b":[2]}`, `"payload":{"b":[2],"a":1.0}`, "", ""},
		{`"currency":"EUR","items":[{"sku":"a"},{"sku":"b"}]`, `"items":[{"sku":"a"}]`, "items currency", "currency"},
		{`"startTime":"1970-01-01T00:00:00Z"`, ``, "start_time", "start_time"},
		{`"metadata":{"a":"1"},"payload":{"a":1}`, ``, "metadata payload", "metadata payload"},
		{`"metadata":{"a":"1","b":"2"}`, `"metadata":{"a":"","c":"3"}`, "metadata.a metadata.b metadata.c", "metadata.b"},
		{`"payload":{"to":{"a":1,"b":2}}`, `"payload":{"to":{"a":null}}`, "payload.to.a payload.to.b", "payload.to.b"},
		{`"payload":{"to":{"a":1}}`, `"payload":{"to":{}}`, "payload.to.a", "payload.to.a"},
		{`"payload":{"to":{"a":1}}`, `"payload":{"to":"home"}`, "payload.to", ""},
		{``, `"payload":{"a":{},"to":{"b":1}}`, "payload.a payload.to.b", ""},
	} {
		got := Compare(parse(t, test.before), parse(t, test.after))
		if strings.Join(got.Changed, " ") != test.changed || strings.Join(got.Emptied, " ") != test.emptied {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}
