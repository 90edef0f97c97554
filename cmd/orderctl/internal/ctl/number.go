package ctl

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// An orderNumber is what people call an order: the shop's own number, or an id in digits.
type orderNumber string

func (n *orderNumber) UnmarshalText(text []byte) error {
	if strings.Trim(string(text), "0") == "" {
		return errors.New("an order's number or id cannot be empty or zero")
	}
	*n = orderNumber(text)
	return nil
}

type orderArgument struct {
	Number orderNumber `arg:"" name:"id" help:"The order's number, such as EU-2026-000123, or its id."`
}

// numberOf falls back on the id, which is all that a server of the first release gives.
func numberOf(order orderspec.Named) orderNumber {
	return orderNumber(cmp.Or(order.GetOrderNumber(), number(order.GetOrderId())))
}

var plainWord = regexp.MustCompile(`^\w[\w./:-]*$`)

// shellWord quotes text for a shell, where #1001 would begin a comment and $(…) would run.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// commandFor returns a command line about an order that is safe to paste into a shell.
func commandFor(command string, order orderNumber) string {
	argument := shellWord(string(order))
	if strings.HasPrefix(string(order), "-") {
		argument = "-- " + argument
	}
	return "orderctl " + command + " " + argument
}

// place sends an order. Where the server cannot keep the leading zeros of its
// number yet, it sends the id, which names the same order.
func place(order *ordersv1.OrderRequest, send func(*ordersv1.OrderRequest) error) error {
	err := send(order)
	if plain := withoutZeros(order); plain != nil && needsUpgrade(err) {
		return send(plain)
	}
	return err
}

// withoutZeros returns a copy of an order under its id, or nil unless its number is an id with leading zeros.
func withoutZeros(order *ordersv1.OrderRequest) *ordersv1.OrderRequest {
	id, spelled := orderspec.NumberFields(order.GetOrderNumber())
	if id == 0 || spelled == "" {
		return nil
	}
	order = proto.CloneOf(order)
	order.OrderId, order.OrderNumber = id, ""
	return order
}

// needsUpgrade reports whether a call was refused for a feature that some replica lacks.
func needsUpgrade(err error) bool {
	reason := client.Reason(err)
	return reason == serverTooOld || reason == "UPGRADE_IN_PROGRESS"
}

// serverIsFirstRelease asks for an order by a number, which that release alone cannot read.
func (a app) serverIsFirstRelease(ctx context.Context) bool {
	_, err := a.getOrder(ctx, "any")
	return client.Reason(err) == serverTooOld
}
