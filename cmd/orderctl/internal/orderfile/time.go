package orderfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// dateAndClock splits a time whose date has three parts, of which the month may be a name.
var dateAndClock = regexp.MustCompile(`^(\d+|\pL+)[-/. ]+(\d+|\pL+)[-/., ]+(\d+)(?:[T\s,]+(.+))?$`)

// These two layouts can both fit one date.
const dayFirst, monthFirst = "2 1 2006", "1 2 2006"

// dateLayouts leave out years of two digits, which could be taken for the day.
var dateLayouts = []string{"2006 1 2", monthFirst, dayFirst, "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}

// readingsOf returns the date of a time by each layout that fits it, and the text after it.
func readingsOf(text string) (dates map[string]time.Time, clock string) {
	parts := dateAndClock.FindStringSubmatch(text)
	if parts == nil {
		return nil, ""
	}
	dates = map[string]time.Time{}
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, strings.Join(parts[1:4], " ")); err == nil {
			dates[layout] = date
		}
	}
	return dates, parts[4]
}

// layoutOf returns dayFirst or monthFirst if a time fits only that layout, and otherwise "".
func layoutOf(text string) string {
	dates, _ := readingsOf(text)
	for _, layout := range []string{dayFirst, monthFirst} {
		if _, fits := dates[layout]; fits && len(dates) == 1 {
			return layout
		}
	}
	return ""
}

// parseTime reads a date with or without a time of day. If it names no zone, it is local.
// If either its day or its month may come first, it needs the layout of its column.
func parseTime(text, layout string) (at time.Time, zoned bool, err error) {
	dates, clock := readingsOf(text)
	if date, fits := dates[layout]; fits {
		return timeOn(date, clock)
	}
	if len(dates) == 2 && !dates[monthFirst].Equal(dates[dayFirst]) {
		return at, false, fmt.Errorf("is ambiguous, as the month or the day may come first; write %s or %s",
			dates[monthFirst].Format(time.DateOnly), dates[dayFirst].Format(time.DateOnly))
	}
	for _, date := range dates { // They are all the same.
		return timeOn(date, clock)
	}
	return at, false, errNoTime
}

var errNoTime = errors.New("is not a time such as 2026-12-25, 2026-12-25 10:00 or 2026-12-25T10:00:00+01:00")

func timeOn(date time.Time, clock string) (at time.Time, zoned bool, err error) {
	// The layouts know no other zone by its name, since Go reads a name that it does not know as UTC.
	text := date.Format(time.DateOnly) + "T" + strings.Replace(strings.Join(strings.Fields(strings.ToUpper(clock)), ""), "UTC", "Z", 1)
	for _, hours := range []string{"", "15:04", "15:04:05", "3:04PM", "3:04:05PM"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if at, err := time.Parse(time.DateOnly+"T"+hours+zone, text); err == nil && zone != "" {
				return at, true, nil
			} else if err == nil {
				at, err = LocalTime(at)
				return at, false, err
			}
		}
	}
	return at, false, errNoTime
}

// LocalTime returns the moment at which local clocks show a time that was parsed as UTC.
// Around a daylight-saving change there may be none or two, and Go would silently pick one.
func LocalTime(shown time.Time) (time.Time, error) {
	var moments []time.Time
	for _, days := range []int{-1, 1} { // These give the offsets before and after any change.
		_, offset := shown.AddDate(0, 0, days).Local().Zone()
		at := shown.Add(-time.Duration(offset) * time.Second).Local()
		if _, actual := at.Zone(); actual == offset {
			moments = append(moments, at)
		}
	}
	switch {
	case len(moments) == 0:
		return time.Time{}, errors.New("does not exist in local time, as the clocks go forward then; write another time, or add its offset")
	case !moments[0].Equal(moments[len(moments)-1]):
		return time.Time{}, fmt.Errorf("occurs twice in local time, as the clocks go back then; write %s or %s",
			moments[0].Format(time.RFC3339), moments[1].Format(time.RFC3339))
	}
	return moments[0], nil
}
