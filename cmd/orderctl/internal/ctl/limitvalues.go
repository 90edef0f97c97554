package ctl

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// noLimit is the value that lifts one setting of a limit.
const noLimit = "none"

// errZero refuses what the server would take for no limit, and a person for a full stop.
var errZero = fmt.Errorf("0 is not a limit; write %q to lift it, or stop orders with orderctl pool pause", noLimit)

// A ceiling is a whole number above zero, or "none".
type ceiling[T int32 | int64] struct {
	most  T // Zero for none.
	given bool
}

func (c *ceiling[T]) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	switch {
	case string(text) == noLimit:
	case n > 0 && (err != nil || int64(T(n)) != n):
		return fmt.Errorf("%s is too large; write %q for no limit", text, noLimit)
	case err != nil || n < 0:
		return fmt.Errorf("%q is not a whole number above zero, or %q", text, noLimit)
	case n == 0:
		return errZero
	}
	c.most, c.given = T(n), true
	return nil
}

// A rate is written as 20/s, 90/m or 500/h, or as "none".
type rate struct {
	perSecond float64 // Zero for none.
	given     bool
}

var rateUnits = []struct {
	suffix  string
	seconds float64
}{{"/s", 1}, {"/m", 60}, {"/h", 3600}}

func (r *rate) UnmarshalText(text []byte) error {
	r.given = true
	if string(text) == noLimit {
		return nil
	}
	for _, unit := range rateUnits {
		digits, hasUnit := strings.CutSuffix(string(text), unit.suffix)
		count, err := strconv.ParseFloat(digits, 64)
		switch perSecond := count / unit.seconds; {
		case err != nil:
		case count == 0:
			return errZero
		case hasUnit && perSecond > 0 && !math.IsInf(perSecond, 0):
			r.perSecond = perSecond
			return nil
		}
	}
	return fmt.Errorf("%q is not a rate above zero, such as 20/s, 90/m or 500/h, or %q", text, noLimit)
}

// String uses the shortest unit in which the rate is a whole number, or else hours.
func (r rate) String() (text string) {
	if r.perSecond == 0 {
		return "-"
	}
	for _, unit := range rateUnits {
		// Rounding to a float32 hides the error of having divided by the unit.
		count := strconv.FormatFloat(r.perSecond*unit.seconds, 'f', -1, 32)
		if text = count + unit.suffix; !strings.Contains(count, ".") {
			break
		}
	}
	return text
}
