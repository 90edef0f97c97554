package ctl

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
)

// A moment is a duration back from now, a local day or time, or an RFC 3339 time. The
// zero value is the beginning of time.
type moment struct{ time time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	if ago, ok := parseDuration(string(text)); ok {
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

// notAfter reports whether m was given, and is no later than another moment.
func (m moment) notAfter(other moment) bool { return !m.time.IsZero() && !m.time.After(other.time) }

// A deadline is like a moment, except that a duration counts forward from now.
type deadline struct {
	at       *timestamppb.Timestamp // Nil unless the flag was given.
	relative bool
}

func (d *deadline) UnmarshalText(text []byte) error {
	if wait, ok := parseDuration(string(text)); ok {
		d.at, d.relative = timestamppb.New(time.Now().Add(wait)), true
		return nil
	}
	at, err := parseTime(string(text))
	d.at = timestamppb.New(at)
	return err
}

// parseDuration adds to Go's units a leading number of days, of 24 hours each.
func parseDuration(text string) (time.Duration, bool) {
	if days, rest, found := strings.Cut(text, "d"); found {
		n, err := strconv.ParseFloat(days, 64)
		if err != nil {
			return 0, false
		}
		text = strconv.FormatFloat(24*n, 'f', -1, 64) + "h" + rest
	}
	duration, err := time.ParseDuration(text)
	return duration, err == nil && duration >= 0
}

var namedDays = map[string]int{"yesterday": -1, "today": 0, "tomorrow": 1}

func parseTime(text string) (time.Time, error) {
	if offset, named := namedDays[strings.ToLower(text)]; named {
		year, month, day := time.Now().Date()
		return time.Date(year, month, day+offset, 0, 0, 0, 0, time.Local), nil
	}
	if shown, err := time.Parse(time.DateTime, text); err == nil {
		at, err := orderfile.LocalTime(shown)
		if err != nil {
			return at, fmt.Errorf("%q %w", text, err)
		}
		return at, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a duration such as 90m or 2d, a day such as today or 2026-12-25, or a time such as 2026-12-25T10:00:00Z", text)
}
