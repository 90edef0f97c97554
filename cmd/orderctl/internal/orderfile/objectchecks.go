package orderfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// wholeFloat matches 2.0, as pandas writes a quantity. It leaves out 2.000, which may mean two thousand.
var wholeFloat = regexp.MustCompile(`^-?\d+\.00?$`)

// checkNumbers refuses what protojson would take: a price of 12.00 as 12 cents,
// 1.23457E+15 as an id, and a payload's long number as a rounded one.
func checkNumbers(object []byte) error {
	var order struct {
		OrderID json.Number
		ProtoID json.Number `json:"order_id"`
		Items   []struct {
			Quantity, UnitPrice json.Number
			ProtoPrice          json.Number `json:"unit_price"`
		}
		Payload json.RawMessage
	}
	_ = json.Unmarshal(object, &order) // protojson names whatever else is wrong.
	if id := cmp.Or(order.OrderID, order.ProtoID); pointed(id) {
		return fmt.Errorf("the order id %.40s has a point or an exponent; a spreadsheet may have rounded it", id)
	}
	for _, item := range order.Items {
		if pointed(item.Quantity) && !wholeFloat.MatchString(item.Quantity.String()) {
			return fmt.Errorf("the quantity %.40s is not plainly a whole number; write it in digits alone", item.Quantity)
		}
		if price := cmp.Or(item.UnitPrice, item.ProtoPrice); pointed(price) {
			return fmt.Errorf("the price %.40s has a point or an exponent; prices are in minor units, such as 1299 for 12.99", price)
		}
	}
	return checkPayloadNumbers(order.Payload)
}

// checkMetadata names the key of a value that is not text, which protojson's own refusal does not.
func checkMetadata(object []byte) error {
	var order struct{ Metadata map[string]json.RawMessage }
	_ = json.Unmarshal(object, &order) // protojson names whatever else is wrong.
	for _, key := range slices.Sorted(maps.Keys(order.Metadata)) {
		if value := order.Metadata[key]; value[0] != '"' {
			return fmt.Errorf("metadata %.40q is %.40s, but must be text in quotes; other JSON goes in payload", key, value)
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
