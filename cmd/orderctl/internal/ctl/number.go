package ctl

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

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

// numberOf falls back on the id, for a request that has no number.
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
