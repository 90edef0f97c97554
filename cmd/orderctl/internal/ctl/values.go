package ctl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// An item is SKU:QUANTITY or SKU:QUANTITY:PRICE. In the latter the SKU may hold colons.
type item struct {
	sku             string
	quantity, price int64
}

// nextItem is where one item would end in a list of them.
var nextItem = regexp.MustCompile(`:-?\d+[,;]`)

func (i *item) UnmarshalText(text []byte) (err error) {
	if nextItem.Match(text) {
		return fmt.Errorf("%q looks like several items; give each its own --item", text)
	}
	parts := strings.Split(string(text), ":")
	if len(parts) == 2 {
		parts = append(parts, "0")
	}
	n := len(parts)
	if n < 3 {
		return fmt.Errorf("%q is not SKU:QUANTITY:PRICE, such as book:2:1299", text)
	}
	i.sku = strings.Join(parts[:n-2], ":")
	if i.quantity, err = strconv.ParseInt(parts[n-2], 10, 64); err != nil {
		return fmt.Errorf("the quantity in %q is not a whole number", text)
	}
	if i.price, err = strconv.ParseInt(parts[n-1], 10, 64); err != nil {
		return fmt.Errorf("the price in %q is not a whole number of minor units, such as 1299 for 12.99", text)
	}
	return nil
}

// metadata collects KEY=VALUE pairs.
type metadata map[string]string

func (m *metadata) UnmarshalText(text []byte) error {
	key, value, ok := strings.Cut(string(text), "=")
	if !ok {
		return fmt.Errorf("%q is not KEY=VALUE", text)
	}
	if _, taken := (*m)[key]; taken {
		return fmt.Errorf("the key %q is given twice", key)
	}
	if *m == nil {
		*m = metadata{}
	}
	(*m)[key] = value
	return nil
}

// A keyword is one of a flag's choices, typed in any case.
type keyword string

func (k *keyword) UnmarshalText(text []byte) error {
	*k = keyword(strings.ToLower(string(text)))
	return nil
}

// in returns the number of the enum value that has the keyword after its prefix, or zero.
func (k *keyword) in(values map[string]int32, prefix string) int32 {
	if k == nil {
		return 0
	}
	return values[prefix+strings.ToUpper(strings.ReplaceAll(string(*k), "-", "_"))]
}
