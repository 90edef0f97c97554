package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/textfile"
)

// contents are the flags that order and amend share.
type contents struct {
	Customer   string   `help:"Who bought it, if the account is a merchant."`
	Priority   *keyword `enum:"low,normal,high" help:"Which waiting orders start first: ${enum}."`
	Item       []item   `sep:"none" placeholder:"SKU:QUANTITY[:PRICE]" help:"An item, with its unit price in minor units such as cents. Repeatable."`
	Currency   string   `placeholder:"CODE" help:"Three letters, such as EUR. Required with prices."`
	Metadata   metadata `placeholder:"KEY=VALUE" help:"Passed to the backend. Repeatable."`
	Payload    payload  `placeholder:"JSON" help:"A JSON object for the backend, or @FILE to read one."`
	StartTime  deadline `placeholder:"WHEN" help:"Start no attempt before then: 2h from now, tomorrow, 2026-12-25 or an RFC 3339 time."`
	ExpireTime deadline `placeholder:"WHEN" help:"Start no attempt after then."`
}

// request returns an order with the fields whose flags were given.
func (c *contents) request(name orderNumber) *ordersv1.OrderRequest {
	order := &ordersv1.OrderRequest{
		OrderNumber: string(name), Currency: c.Currency, Metadata: maps.Clone(c.Metadata), Payload: proto.CloneOf(c.Payload.object),
		StartTime: c.StartTime.at, ExpireTime: c.ExpireTime.at,
		Customer: c.Customer, Priority: ordersv1.Priority(c.Priority.in(ordersv1.Priority_value, "PRIORITY_")),
	}
	for _, item := range c.Item {
		order.Items = append(order.Items, &ordersv1.Item{Sku: item.sku, Quantity: item.quantity, UnitPrice: item.price})
	}
	return order
}

// A payload is a JSON object, typed out or named as @FILE.
type payload struct{ object *structpb.Struct }

func (p *payload) UnmarshalText(text []byte) (err error) {
	if path, named := strings.CutPrefix(string(text), "@"); named {
		content, err := textfile.Read(path)
		if err != nil {
			return err
		}
		// Reading turns the bytes of another encoding into this character.
		if strings.ContainsRune(content, utf8.RuneError) {
			return fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
		}
		text = []byte(content)
	}
	if !strings.HasPrefix(strings.TrimSpace(string(text)), "{") {
		return errors.New(`give a JSON object such as '{"gift": true}', or @FILE for a file that holds one`)
	}
	p.object, err = orderfile.Payload(text)
	return err
}

func payloadText(object *structpb.Struct) string {
	if object == nil {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(object.AsMap()) // AsMap returns only what JSON can hold.
	return text.String()
}
