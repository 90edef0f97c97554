package orderspec

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/currency"
)

var (
	// Numbers with a decimal point and with a decimal comma. Their whole part may be grouped.
	withPoint   = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(?:(?:[,'’\p{Zs}]\d{2,3})*[,'’\p{Zs}]\d{3}))(?:\.(\d+))?$`)
	withComma   = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(?:[.'’\p{Zs}]\d{3})+)(?:,(\d+))?$`)
	twoDecimals = regexp.MustCompile(`[.,]\d\d\)?$`)
	notDigit    = regexp.MustCompile(`\D`)
)

// ParsePrice returns the minor units of a price as a spreadsheet shows it, such as 19.99,
// 1.299,00 or €19.99. It neither rounds nor guesses.
//
// In 1,299 the comma may group thousands or begin decimals, so that is refused unless the
// caller knows the decimal mark; if not, it gives 0. Even so, three digits are taken for decimals
// only in a currency that has three, since a list may write each currency in its own way.
func ParsePrice(price, code string, mark rune) (int64, error) {
	digits := MinorDigits(code)
	if unit, err := currency.ParseISO(code); err == nil {
		price = withoutSymbol(price, code, unit)
	} else if digits == 2 && !twoDecimals.MatchString(price) {
		// The code may be newer than the table, or a mistake such as YEN, whose 450 must not become 45000.
		return 0, fmt.Errorf("is in %q, whose minor unit is not known; use the ISO 4217 code, such as JPY, or write two decimals if the currency has them", code)
	}
	minor, err := scaled(price, digits, mark)
	switch {
	case errors.Is(err, errFraction):
		return 0, fmt.Errorf("has more decimals than the %d of %s", digits, code)
	case errors.Is(err, errNoNumber):
		return 0, fmt.Errorf("is not a price in %s, such as 19.99", code)
	}
	return minor, err
}

// withoutSymbol returns a price as it is if that has no symbol which it can safely take off.
func withoutSymbol(price, code string, unit currency.Unit) string {
	for _, symbol := range []string{code, fmt.Sprint(currency.Symbol(unit)), fmt.Sprint(currency.NarrowSymbol(unit))} {
		before, after, found := strings.Cut(price, symbol)
		// In kr.50 the full stop ends an abbreviation, and in $.50 it is the decimal point. In USD.50 or ₹.50 it may be either.
		if strings.HasPrefix(after, ".") && !strings.ContainsAny(symbol, "$£€") {
			if !strings.ContainsFunc(symbol, unicode.IsLower) {
				break
			}
			after = after[1:]
		}
		if found && (!strings.ContainsAny(before, "0123456789") || after == "") {
			return strings.TrimSpace(before) + strings.TrimSpace(after)
		}
	}
	return price
}

// DecimalMark returns the only decimal mark with which a price or a count can be read, or 0.
func DecimalMark(price string) rune {
	number := strings.TrimFunc(price, func(r rune) bool { return r < '0' || r > '9' })
	switch point, comma := withPoint.MatchString(number), withComma.MatchString(number); {
	case point == comma:
		return 0
	case point:
		return '.'
	}
	return ','
}

// ParseCount is [ParsePrice] for a whole number, such as 2 or 2.0.
func ParseCount(count string, mark rune) (int64, error) { return scaled(count, 0, mark) }

var (
	errNoNumber = errors.New("is not a number")
	errFraction = errors.New("is not a whole number")
)

// scaled returns a number with its decimal mark moved right by so many digits.
func scaled(number string, digits int, mark rune) (int64, error) {
	sign, number := cutSign(number)
	point, comma := withPoint.FindStringSubmatch(number), withComma.FindStringSubmatch(number)
	parts := point
	switch twoReadings := point != nil && comma != nil && point[2] != comma[2]; {
	case number == "" || point == nil && comma == nil:
		return 0, errNoNumber
	case twoReadings && (mark == 0 || digits != 3 && strings.ContainsRune(number, mark)):
		return 0, fmt.Errorf("is ambiguous, as the mark may group thousands or begin decimals; "+
			"write %s for the one, or give it another number of decimals", notDigit.ReplaceAllString(number, ""))
	case point == nil || twoReadings && mark == ',':
		parts = comma
	}
	fraction := strings.TrimRight(parts[2], "0")
	if len(fraction) > digits {
		return 0, errFraction
	}
	whole := notDigit.ReplaceAllString(parts[1], "")
	minor, err := strconv.ParseInt(sign+"0"+whole+fraction+strings.Repeat("0", digits-len(fraction)), 10, 64)
	if err != nil {
		return 0, errors.New("is too large")
	}
	return minor, nil
}

// cutSign knows the typographer's minus and the accountant's brackets.
func cutSign(number string) (sign, rest string) {
	for _, minus := range [][2]string{{"-", ""}, {"−", ""}, {"(", ")"}} {
		if strings.HasPrefix(number, minus[0]) && strings.HasSuffix(number, minus[1]) {
			return "-", strings.TrimSuffix(strings.TrimPrefix(number, minus[0]), minus[1])
		}
	}
	return "", strings.TrimPrefix(number, "+")
}
