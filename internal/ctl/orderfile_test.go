package ctl

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func readLines(t *testing.T, file string) (lines []orderLine) {
	t.Helper()
	for line, err := range orderLines(strings.NewReader(file)) {
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, line)
	}
	return lines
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
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for name, file := range map[string]string{
		"clean":             clean,
		"BOM":               "\ufeff" + clean,
		"joined with BOMs":  "\ufeff" + first + "\ufeff" + second,
		"CRLF":              crlf,
		"blank lines":       "\n \t\r\n" + first + "\n\n  " + second + "\n ",
		"no final newline":  strings.TrimSpace(clean),
		"PowerShell":        utf16(unicode.LittleEndian),
		"big-endian UTF-16": utf16(unicode.BigEndian),
		"proto names":       strings.NewReplacer("orderId", "order_id", "unitPrice", "unit_price").Replace(clean),
		"quoted numbers":    strings.NewReplacer("9007199254740993", `"9007199254740993"`, ":2,", `:"2",`).Replace(clean),
		"exported":          strings.Replace(clean, "{", `{"total":"100","status":"STATUS_CONFIRMED","receipt":"ok",`, 1),
	} {
		got := readLines(t, file)
		if !slices.EqualFunc(got, want, func(line orderLine, order *ordersv1.OrderRequest) bool { return proto.Equal(line.order, order) }) {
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
		`{"orderId":1.5}`:                        "the order id 1.5 has a point",
		`{"order_id":1.23457E+15}`:               "the order id 1.23457E+15 has a point or an exponent; a spreadsheet",
		`{"orderNumber":"1.23457E+15"}`:          "the order number 1.23457E+15 has a point and an exponent; a spreadsheet",
		`{"orderId":000123}`:                     "orderId has leading zeros, which JSON allows only in quotes",
		`{"orderId":"#1001"}`:                    `orderId "#1001" is not a whole number; a shop's own number goes in orderNumber`,
		`{"orderId":"01","orderId":"02"}`:        `duplicate field "orderId"`,
		`{"payload":{"a":[9007199254740993]}}`:   "the payload's number 9007199254740993 is too long",
		`{"items":[{"quantity":1e3}]}`:           "the quantity 1e3",
		`{"items":[{"unitPrice":12.00}]}`:        "the price 12.00 has a point or an exponent; prices are in minor units",
		`{"items":[{},{"unit_price":"1.000"}]}`:  "the price 1.000",
		`[{"orderId":1}]`:                        "not a whole JSON object",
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
		got := readLines(t, "\n"+bad+"\n"+`{"orderId":7}`)
		if len(got) != 2 || got[0].number != 2 || got[1].number != 3 || got[1].order.GetOrderId() != 7 {
			t.Errorf("%.40q: got %v, want a problem on line 2 and order 7 on line 3", bad, got)
		} else if problem := fmt.Sprint(got[0].problem); !strings.HasPrefix(problem, want) {
			t.Errorf("%.40q: got %q, want %q", bad, problem, want)
		}
	}
}

func TestOtherFormatsAreNamedOnce(t *testing.T) {
	const order = `{"orderId":1,"account":"a"}`
	for file, want := range map[string]string{
		"[" + order + "," + order + "]":                "a JSON array",
		"\ufeff[\r\n" + order + "\r\n]\r\n":            "a JSON array",
		"[" + order + ",\n" + order + "\n]":            "a JSON array",
		"[" + strings.Repeat(order+",", 200_000) + "]": "a JSON array",
		"{\n  \"orderId\": 1\n}\n":                     "pretty-printed JSON",
		"order id;account\n1;a\n2;b\n":                 "CSV",
		"\x1f\x8b\x08\x00\n\xff\n":                     "gzip",
	} {
		var stdout, stderr strings.Builder
		code := Run(t.Context(), []string{"import", "--dry-run", "-"}, strings.NewReader(file), &stdout, &stderr)
		if said := stderr.String(); code != exitUsage || stdout.Len() > 0 || !strings.Contains(said, "looks like "+want) || strings.Count(said, "\n") != 2 {
			t.Errorf("%.40q: exit %d, stdout %q, stderr %q; want %s", file, code, &stdout, said, want)
		}
	}
}
