package orderfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/orderd/orderd/internal/orderspec"
)

// A style is how the cells of a column are written. It settles those that could be read in two ways.
type style struct {
	mark             consensus[rune]   // The decimal mark.
	dateLayout       consensus[string] // dayFirst or monthFirst.
	nextHoldsNumbers bool              // A number follows an amount that has its decimals, so it is a cell of its own.
	hasWholeAmounts  bool              // An amount lacks decimals, and no comma can have cut them off.
	samples          []string          // The first few different values.
}

// A consensus is the value that all the cells which show one agree on.
type consensus[T comparable] struct {
	value    T // Zero if no cell shows one, or two differ.
	anyShown bool
}

func (c *consensus[T]) add(shown T) {
	var none T
	if shown != none && !c.anyShown {
		c.value, c.anyShown = shown, true
	} else if shown != none && shown != c.value {
		c.value = none
	}
}

const mostSamples = 5

// afterComma matches what is left of 19,99 or 1,299.00 after the comma.
var afterComma = regexp.MustCompile(`^\d{1,3}(\.\d+)?\p{Zs}?\p{Sc}?$`)

// noteStyles adds a row to the style of each column, and refuses another encoding in a column that is read.
func (s *sheet) noteStyles(r row) error {
	for i := range s.styles {
		if style := &s.styles[i]; len(style.samples) < mostSamples && !slices.Contains(style.samples, r.at(i)) {
			style.samples = append(style.samples, r.at(i))
		}
		if _, filtered := s.filtered[i]; filtered && !isText(r.at(i)) {
			return s.notText(r, i)
		}
	}
	for f, i := range s.index {
		cell, style := unwrapped(r.at(i)), &s.styles[i]
		switch {
		case !isText(cell):
			return s.notText(r, i)
		case cell == "" || s.surplus(r) != 0:
		case f == startTime || f == expireTime:
			style.dateLayout.add(layoutOf(cell))
			_, zoned, err := parseTime(cell, dayFirst)
			s.localTimes = s.localTimes || err == nil && !zoned
		case f == quantity || f.isAmount():
			mark := orderspec.DecimalMark(cell)
			style.mark.add(mark)
			style.nextHoldsNumbers = style.nextHoldsNumbers || mark != 0 && afterComma.MatchString(r.at(i+1))
			style.hasWholeAmounts = style.hasWholeAmounts || !mayBeSplit(cell, r.at(i+1)) && !strings.ContainsAny(cell, ".,")
		}
	}
	return nil
}

// mayBeSplit reports whether two cells would make an amount as shops write one, with two decimals or in thousands.
func mayBeSplit(cell, next string) bool {
	return !strings.ContainsAny(cell, ".,") && len(next) > 1 && afterComma.MatchString(next)
}

// looksSplit reports whether an amount without decimals and the number after it are out of place in
// their columns. That is what a comma outside quotes leaves of 19,99. Before a column of numbers,
// such as quantities, that pair is ordinary, and counts only if all the other amounts have decimals.
func (s style) looksSplit(cell, next string) bool {
	if s.nextHoldsNumbers {
		return !s.hasWholeAmounts && mayBeSplit(cell, next)
	}
	return s.mark.anyShown && !strings.ContainsAny(cell, ".,") && afterComma.MatchString(next)
}

func (s *sheet) notText(r row, column int) error {
	return fmt.Errorf("row %d, column %q: %w", r.number, s.names[column], errNotText)
}
