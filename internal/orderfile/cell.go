package orderfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// protected matches the two ways to keep a spreadsheet from changing a text: ="007" and '007.
	protected = regexp.MustCompile(`^(?:="([^"]*)"|'(\d+|[=+@-].*))$`)
	// formulaError matches what a spreadsheet saves for a formula that failed, or a column that is too narrow.
	formulaError = regexp.MustCompile(`^#(N/A|(REF|VALUE|DIV/0|NUM|NULL|SPILL|ERROR)!|NAME\?|##+)$`)
	// reformatted matches the order number 1001 after it was taken for an amount: 1001.0 or 1,001.
	reformatted = regexp.MustCompile(`^(\d+[.,]00?|[1-9]\d{0,2}([.,'’\pZs]\d{3})+([.,]00?)?|\dE\+\d+)$`)
)

func unwrapped(cell string) string { return protected.ReplaceAllString(cell, "$1$2") }

// checkIntact refuses a cell whose text a spreadsheet has replaced.
func checkIntact(f field, cell string) error {
	switch {
	case formulaError.MatchString(cell):
		return errors.New("is a spreadsheet's error, and not a value")
	case rounded.MatchString(cell):
		return errors.New("is a long number that a spreadsheet has rounded; format the column as text, and fill it in again")
	case (f == orderNumber || f == orderID) && reformatted.MatchString(cell):
		return errors.New("looks like a number that a spreadsheet has reformatted, and would name another order; save it in digits alone")
	}
	return nil
}

var (
	yearFirst = regexp.MustCompile(`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T\s,]+(.+))?$`)
	yearLast  = regexp.MustCompile(`^(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?:[\s,]+(.+))?$`)
)

// parseTime reads a date with or without a time of day. One without a zone is local.
func parseTime(cell string) (time.Time, error) {
	var readings []time.Time
	read := func(year, month, day, clock string) {
		if at, ok := timeOn(year+"-"+month+"-"+day, clock); ok {
			readings = append(readings, at)
		}
	}
	if parts := yearFirst.FindStringSubmatch(cell); parts != nil {
		read(parts[1], parts[2], parts[3], parts[4])
	} else if parts := yearLast.FindStringSubmatch(cell); parts != nil {
		read(parts[3], parts[1], parts[2], parts[4])
		read(parts[3], parts[2], parts[1], parts[4])
	}
	switch {
	case len(readings) == 0:
		return time.Time{}, errors.New("is not a time such as 2026-12-25, 2026-12-25 10:00 or 2026-12-25T10:00:00+01:00")
	case !readings[0].Equal(readings[len(readings)-1]):
		return time.Time{}, fmt.Errorf("is ambiguous, as the month or the day may come first; write %s or %s",
			readings[0].Format(time.DateOnly), readings[1].Format(time.DateOnly))
	}
	return readings[0], nil
}

func timeOn(date, clock string) (time.Time, bool) {
	// The layouts know no zone by its name, since Go reads a name that it does not know as UTC.
	text := date + " " + strings.Replace(strings.Join(strings.Fields(strings.ToUpper(clock)), ""), "UTC", "Z", 1)
	for _, hours := range []string{"", "15:04", "15:04:05", "3:04PM", "3:04:05PM"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if at, err := time.ParseInLocation("2006-1-2 "+hours+zone, text, time.Local); err == nil {
				return at, true
			}
		}
	}
	return time.Time{}, false
}
