package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/internal/textfile"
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

// commandFor returns a command line about an order that is safe to paste into a shell.
func commandFor(command string, order orderNumber) string {
	argument := text.ShellWord(string(order))
	if strings.HasPrefix(string(order), "-") {
		argument = "-- " + argument
	}
	return "orderctl " + command + " " + argument
}

// distinct names each order once, however it is spelled.
func distinct(numbers []orderNumber) []orderNumber {
	seen := map[string]bool{}
	return slices.DeleteFunc(numbers, func(name orderNumber) bool {
		key := orderspec.KeyOfNumber(string(name))
		repeat := seen[key]
		seen[key] = true
		return repeat
	})
}

// readNumbers reads an order's number from each line: the line itself, or that of the order in its JSON.
func readNumbers(input io.Reader) (numbers []orderNumber, _ error) {
	content, err := io.ReadAll(input)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(content)
	if err != nil || strings.ContainsRune(text, utf8.RuneError) {
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		named := &ordersv1.GetOrderRequest{OrderNumber: line}
		if strings.HasPrefix(line, "{") {
			err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(line), named)
		}
		if err == nil {
			_, err = orderspec.Key(named)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %s", i+1, status.Convert(err).Message())
		}
		numbers = append(numbers, numberOf(named))
	}
	return numbers, nil
}
