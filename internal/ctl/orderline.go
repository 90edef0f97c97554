package ctl

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/naming"
	"github.com/orderd/orderd/internal/text"
)

// parseOrder reads an OrderDetails, which has every field of an OrderRequest. So
// what export writes is read, while a misspelt field is still an error.
func parseOrder(line []byte) (request *ordersv1.OrderRequest, finished bool, err error) {
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return nil, false, errors.New("not UTF-8 text; save the file as UTF-8")
	}
	if line[0] != '{' || line[len(line)-1] != '}' {
		return nil, false, errors.New("not a whole JSON object; put each order on a line of its own, with no comma after it")
	}
	if bytes.Contains(line, []byte("}\r{")) {
		return nil, false, errors.New("the lines end in CR alone; save the file with LF or CRLF")
	}
	line, padded, err := withPlainNames(line)
	if err = cmp.Or(err, checkNumbers(line), checkTimes(line)); err != nil {
		return nil, false, err
	}
	var order ordersv1.OrderDetails
	if err := unmarshalJSON(line, &order); err != nil {
		return nil, false, err
	}
	order.OrderNumber = cmp.Or(order.GetOrderNumber(), padded)
	// The server works out the total. One that says otherwise is not dropped in
	// silence, since the backend would then charge another sum.
	var sum int64
	for _, item := range order.GetItems() {
		sum += item.GetQuantity() * item.GetUnitPrice()
	}
	if order.GetTotal() != 0 && order.GetTotal() != sum {
		return nil, false, fmt.Errorf("total is %d, but the items add up to %d", order.GetTotal(), sum)
	}
	return client.RequestOf(&order), order.GetStatus() == ordersv1.Status_STATUS_CONFIRMED || verdict(&order) != nil, nil
}

// protojsonPrefix is the start of its errors, whose "line 1" would mislead.
var protojsonPrefix = regexp.MustCompile(`^proto:.(syntax error )?(\(line \d+:\d+\): )?`)

func unmarshalJSON(encoded []byte, message proto.Message) error {
	if err := protojson.Unmarshal(encoded, message); err != nil {
		return errors.New(text.Clip(protojsonPrefix.ReplaceAllString(err.Error(), ""), text.MaxNote))
	}
	return nil
}

var (
	digits = regexp.MustCompile(`^\d+$`)
	// numeric matches what protojson or checkNumbers will judge as a number.
	numeric = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)
	// rounded matches a long number after a spreadsheet has had it.
	rounded = regexp.MustCompile(`^\d[.,]\d+[eE]\+\d+$`)
)

// withPlainNames rewrites the two names of an order that protojson would refuse
// though their meaning is plain: an orderNumber of digits without quotes, and an
// orderId with leading zeros. It returns the latter as it was written.
func withPlainNames(line []byte) (plain []byte, padded string, err error) {
	members := json.NewDecoder(bytes.NewReader(line))
	_, _ = members.Token() // The opening brace.
	for plain = line; members.More(); {
		var raw json.RawMessage
		name, err := members.Token()
		if err != nil || members.Decode(&raw) != nil {
			break // protojson names what is wrong.
		}
		rest := line[members.InputOffset():]
		replace := func(with string) {
			plain = slices.Concat(plain[:len(plain)-len(rest)-len(raw)], []byte(with), rest)
		}
		isID, isNumber := name == "orderId" || name == "order_id", name == "orderNumber" || name == "order_number"
		value, quoted := strings.Trim(string(raw), `"`), raw[0] == '"'
		switch {
		case !isID && !isNumber:
		case string(raw) == "0" && digits.Match(rest[:min(1, len(rest))]):
			return nil, "", fmt.Errorf(`%s has leading zeros, which JSON allows only in quotes, as in "000123"`, name)
		case rounded.MatchString(value) && isNumber:
			return nil, "", fmt.Errorf("the order number %.40s has a point and an exponent; a spreadsheet may have rounded it", value)
		case isNumber && digits.Match(raw):
			replace(strconv.Quote(value))
		case isID && quoted && value == "": // An empty cell, beside an orderNumber.
			replace("0")
		case isID && quoted && !numeric.MatchString(value):
			if _, fits := naming.OrderID(value); !fits {
				return nil, "", fmt.Errorf("%s %.40q is not a whole number; a shop's own number goes in orderNumber", name, value)
			}
			padded = value
			replace(naming.Key(value))
		}
	}
	return plain, padded, nil
}

// checkNumbers refuses what protojson would take: a price of 12.00 as 12 cents,
// 1.23457E+15 as an id, and a payload's long number as a rounded one.
func checkNumbers(line []byte) error {
	var order struct {
		OrderID json.Number
		ProtoID json.Number `json:"order_id"`
		Items   []struct {
			Quantity, UnitPrice json.Number
			ProtoPrice          json.Number `json:"unit_price"`
		}
		Payload json.RawMessage
	}
	_ = json.Unmarshal(line, &order) // protojson names whatever else is wrong.
	if id := cmp.Or(order.OrderID, order.ProtoID); pointed(id) {
		return fmt.Errorf("the order id %.40s has a point or an exponent; a spreadsheet may have rounded it", id)
	}
	for _, item := range order.Items {
		if pointed(item.Quantity) {
			return fmt.Errorf("the quantity %.40s has a point or an exponent; write it in digits alone", item.Quantity)
		}
		if price := cmp.Or(item.UnitPrice, item.ProtoPrice); pointed(price) {
			return fmt.Errorf("the price %.40s has a point or an exponent; prices are in minor units, such as 1299 for 12.99", price)
		}
	}
	return checkPayloadNumbers(order.Payload)
}

// checkTimes says how to write a time, which protojson's own refusal does not.
func checkTimes(line []byte) error {
	var order struct {
		StartTime, ExpireTime *string
		ProtoStart            *string `json:"start_time"`
		ProtoExpire           *string `json:"expire_time"`
	}
	_ = json.Unmarshal(line, &order) // protojson names whatever else is wrong.
	for _, at := range []*string{order.StartTime, order.ExpireTime, order.ProtoStart, order.ProtoExpire} {
		if at == nil {
			continue
		}
		if _, err := time.Parse(time.RFC3339, *at); err != nil {
			return fmt.Errorf("a start or expiry time must be quoted and have a zone, as in \"2026-12-25T10:00:00+01:00\", or be null; got %.40q", *at)
		}
	}
	return nil
}

// checkPayloadNumbers refuses a whole number that would reach the backend with
// other digits. A payload holds every number as a float64.
func checkPayloadNumbers(payload []byte) error {
	tokens := json.NewDecoder(bytes.NewReader(payload))
	tokens.UseNumber()
	for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
		if n, ok := token.(json.Number); ok && !pointed(n) {
			if held, _ := n.Float64(); strconv.FormatFloat(held, 'f', -1, 64) != n.String() {
				return fmt.Errorf("the payload's number %.40s is too long to be kept exactly; put it in quotes", n)
			}
		}
	}
	return nil
}

func pointed(n json.Number) bool { return strings.ContainsAny(string(n), ".eE") }
