package ctl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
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

// A moment is a duration back from now, a local date, or an RFC 3339 time. The
// zero value is the beginning of time.
type moment struct{ time time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		m.time = time.Now().Add(-ago)
		return nil
	}
	var err error
	m.time, err = parseTime(string(text))
	return err
}

func (m moment) timestamp() *timestamppb.Timestamp {
	if m.time.IsZero() {
		return nil
	}
	return timestamppb.New(m.time)
}

// A deadline is like a moment, except that a duration counts forward from now.
type deadline struct {
	at       *timestamppb.Timestamp // Nil unless the flag was given.
	relative bool
}

func (d *deadline) UnmarshalText(text []byte) error {
	if wait, err := time.ParseDuration(string(text)); err == nil && wait >= 0 {
		d.at, d.relative = timestamppb.New(time.Now().Add(wait)), true
		return nil
	}
	at, err := parseTime(string(text))
	d.at = timestamppb.New(at)
	return err
}

func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a duration such as 90m or 48h, a date such as 2026-12-25, or a time such as 2026-12-25T10:00:00Z", text)
}
