package orderfile

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func collect(entries iter.Seq2[Entry, error]) (all []Entry, _ error) {
	for entry, err := range entries {
		if err != nil {
			return all, err
		}
		all = append(all, entry)
	}
	return all, nil
}

func readJSON(t *testing.T, file string) []Entry {
	t.Helper()
	entries, err := collect(Read(File{Reader: strings.NewReader(file)}, Options{}, t.Logf))
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

func holds(entries []Entry, orders []*ordersv1.OrderRequest) bool {
	return slices.EqualFunc(entries, orders, func(entry Entry, order *ordersv1.OrderRequest) bool {
		return entry.Problem == nil && proto.Equal(entry.Order, order)
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		first  = `{"orderId":9007199254740993,"account":"Zoë 🛒","currency":"EUR","items":[{"sku":"a","quantity":2,"unitPrice":50}]}` + "\n"
		second = `{"orderId":2,"account":"b","metadata":{"k":"v"}}` + "\n"
		clean  = first + second
	)
	want := []*ordersv1.OrderRequest{
		{OrderId: 9007199254740993, Account: "Zoë 🛒", Currency: "EUR", Items: []*ordersv1.Item{{Sku: "a", Quantity: 2, UnitPrice: 50}}},
		{OrderId: 2, Account: "b", Metadata: map[string]string{"k": "v"}},
	}
	pretty := strings.NewReplacer("{", "{\n  ", `,"`, ",\n  \"")
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for name, file := range map[string]string{
		"clean":                    clean,
		"BOM":                      "\ufeff" + clean,
		"joined with BOMs":         "\ufeff" + first + "\ufeff" + second,
		"CRLF":                     crlf,
		"blank lines":              "\n \t\r\n" + first + "\n\n  " + second + "\n ",
		"no final newline":         strings.TrimSpace(clean),
		"PowerShell":               utf16(unicode.LittleEndian),
		"big-endian UTF-16":        utf16(unicode.BigEndian),
		"proto names":              strings.NewReplacer("orderId", "order_id", "unitPrice", "unit_price").Replace(clean),
		"quoted numbers":           strings.NewReplacer("9007199254740993", `"9007199254740993"`, ":2,", `:"2",`).Replace(clean),
		"pandas":                   strings.Replace(clean, `"quantity":2`, `"quantity":2.0`, 1),
		"array":                    "[" + strings.TrimSpace(first) + "," + strings.TrimSpace(second) + "]",
		"pretty array":             "\ufeff[\r\n" + pretty.Replace(first+","+second) + "]\r\n",
		"joined arrays":            "[]\n[" + first + "]\n[" + second + "]",
		"pretty objects":           pretty.Replace(clean),
		"first field by the brace": strings.ReplaceAll(clean, `,"`, ",\n  \""),
		"first break in the items": strings.Replace(clean, "[", "[\n", 1),
		"exported":                 strings.Replace(clean, "{", `{"total":"100","status":"STATUS_PROCESSING","reason":"busy",`, 1),
	} {
		got := readJSON(t, file)
		if !holds(got, want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestABadLineIsNamedAndPassed(t *testing.T) {
	for bad, want := range map[string]string{
		`{"orderId":1,"acount":"a"}`:             `unknown field "acount"`,
		`{"orderId":1,"order_id":2}`:             `duplicate field "order_id"`,
		`{"expire_time":"2026-12-25 10:00:00"}`:  "a start or expiry time must be quoted and have a zone",
		`{"startTime":1798192800}`:               "a start or expiry time must be quoted",
		`{"order_id":1.23457E+15}`:               "order_id is 1.23457E+15, but must be in digits alone",
		`{"orderId":000123}`:                     "orderId has leading zeros, which JSON allows only in quotes",
		`{"orderId":"#1001"}`:                    `orderId is "#1001", but must be in digits alone, with no point or exponent; a shop's own number goes in orderNumber`,
		`{"orderId":"01","orderId":"02"}`:        `duplicate field "orderId"`,
		`{"payload":{"a":[9007199254740993]}}`:   "payload.a[0] is 9007199254740993, which would be rounded",
		`{"items":[{"unitPrice":12.00}]}`:        "items[0].unitPrice is 12.00, but must be in minor units",
		`{"items":[{"quantity":"2.000"}]}`:       `items[0].quantity is "2.000"`,
		`{"metadata":{"a":"b","gift":true}}`:     "metadata.gift is true, but must be text",
		`{"metadata":{"k":"a","k":"b"}}`:         `duplicate map key "k"`,
		"[INFO] exported":                        "not a whole JSON object",
		"{":                                      "not a whole JSON object",
		`{"orderId":9223372036854775808}`:        "invalid value for int64 field orderId",
		`{"orderId":1,"total":2598}`:             "total is 2598, but the items add up to 0",
		`{"orderId":1}{"orderId":2}`:             "unexpected token {",
		`{"orderId":1},`:                         "not a whole JSON object",
		`{"orderId":1,"acc`:                      "not a whole JSON object",
		"{}\r{}":                                 "the lines end in CR",
		"id,account":                             "not a whole JSON object",
		"{\"account\":\"Zo\xeb\"}":               "not UTF-8",
		"{\x00}\x00":                             "not UTF-8",
		strings.Repeat(" ", 2*longestLine) + "x": "longer than 4 MiB",
	} {
		got := readJSON(t, "{}\n"+bad+"\n"+`{"orderId":7,"account":"a"}`)[1:]
		if len(got) != 2 || got[0].Place != "line 2" || got[1].Place != "line 3" || got[1].Order.GetOrderId() != 7 {
			t.Errorf("%.40q: got %v, want a problem on line 2 and order 7 on line 3", bad, got)
		} else if problem := status.Convert(got[0].Problem).Message(); !strings.HasPrefix(problem, want) {
			t.Errorf("%.40q: got %q, want %q", bad, problem, want)
		}
	}
}

func TestATimeWithAZoneMayHaveOtherForms(t *testing.T) {
	for _, at := range []string{"2030-03-25T09:00:00.5Z", "2030-03-25 10:00:00.500+01:00", "2030-03-25 10:00:00.5 +0100", "2030-03-25 09:00:00.5 UTC"} {
		got := readJSON(t, `{"startTime":"`+at+`","orderId":"01","account":"a","expire_time":null}`)[0]
		if want := time.Date(2030, 3, 25, 9, 0, 0, 5e8, time.UTC); got.Problem != nil || !got.Order.GetStartTime().AsTime().Equal(want) {
			t.Errorf("%s: got %v", at, got)
		}
	}
}

func TestABadOrderInAnArrayIsNamedAndPassed(t *testing.T) {
	got := readJSON(t, "[\n null, {\"orderId\": 1},\n\n {\n  \"orderId\": 7, \"account\": \"a\"}\n]")
	var said []string
	for _, entry := range got {
		said = append(said, fmt.Sprintf("%s: %v", entry.Place, entry.Problem != nil))
	}
	if want := []string{"line 2, entry 1: true", "line 2, entry 2: true", "line 4, entry 3: false"}; !slices.Equal(said, want) {
		t.Errorf("got %q, want %q", said, want)
	}
}

func TestABrokenDocumentYieldsNoOrder(t *testing.T) {
	const order = `{"orderId":1,"account":"a"}`
	for file, want := range map[string]string{
		"[\n" + order + "\n" + order + "\n]":        "line 3: bad JSON",
		"[\n" + order + ",\n" + order + "\n":        "line 3: bad JSON: unexpected EOF",
		"[" + order + "]\n\nDone.":                  "line 3: bad JSON",
		"{\n\"orderId\": 1}\n{\n\"orderId\": 2,\n}": "line 5: bad JSON",
	} {
		if got, err := collect(Read(File{Reader: strings.NewReader(file)}, Options{}, t.Logf)); len(got) > 0 || !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v and %v, want %s", file, got, err, want)
		}
	}
}
