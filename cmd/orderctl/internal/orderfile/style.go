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
	mark         consensus[rune]   // The decimal mark.
	dateLayout   consensus[string] // dayFirst or monthFirst.
	beforeNumber bool              // A number follows a cell that has its decimals, so the next column holds numbers.
	someWhole    bool              // A cell lacks decimals, and no comma can have cut them off.
	money        bool              // A cell looks like an amount, and not like a rate.
	samples      []string          // The first few different values.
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

var (
	// afterComma matches what is left of 19,99 or 1,299.00 after the comma.
	afterComma = regexp.MustCompile(`^\d{1,3}(\.\d+)?\p{Zs}?\p{Sc}?$`)
	likeMoney  = regexp.MustCompile(`[1-9]\d*[.,]\d\d(\D|$)`)
)

func (s *sheet) noteStyles(r row) error {
	for i := range s.styles {
		if style := &s.styles[i]; len(style.samples) <= mostSamples && r.at(i) != "" && !slices.Contains(style.samples, r.at(i)) {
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
		case f == quantity || slices.Contains(amountFields, f):
			mark := orderspec.DecimalMark(cell)
			style.mark.add(mark)
			style.beforeNumber = style.beforeNumber || mark != 0 && afterComma.MatchString(r.at(i+1))
			style.someWhole = style.someWhole || !mayBeSplit(cell, r.at(i+1)) && !strings.ContainsAny(cell, ".,")
			style.money = style.money || likeMoney.MatchString(cell)
		}
	}
	return nil
}

// mayBeSplit reports whether two cells would make an amount as shops write one, with two decimals or in thousands.
func mayBeSplit(cell, next string) bool {
	return !strings.ContainsAny(cell, ".,") && len(next) > 1 && afterComma.MatchString(next)
}

// looksSplit reports whether an amount without decimals and the number after it are out of place in
// their columns. That is what a comma outside quotes leaves of 19,99.
func (s style) looksSplit(cell, next string) bool {
	if s.beforeNumber {
		return !s.someWhole && mayBeSplit(cell, next)
	}
	return s.mark.anyShown && !strings.ContainsAny(cell, ".,") && afterComma.MatchString(next)
}

func (s *sheet) notText(r row, column int) error {
	return fmt.Errorf("row %d, column %q: %w", r.number, s.names[column], errNotText)
}
