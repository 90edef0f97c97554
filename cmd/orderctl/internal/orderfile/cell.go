package orderfile

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/orderd/orderd/internal/orderspec"
)

var (
	// protected matches the two ways to keep a spreadsheet from changing a text: ="007" and '007.
	protected = regexp.MustCompile(`^(?:="([^"]*)"|'(\d[\d.,]*|[=+@-].*))$`)
	// formulaError matches what a spreadsheet saves for a formula that failed, or a column that is too narrow.
	formulaError = regexp.MustCompile(`^#(N/A|(REF|VALUE|DIV/0|NUM|NULL|SPILL|ERROR)!|NAME\?|##+)$`)
	// reformatted matches the order number 1001 after it was taken for an amount: 1001.0 or 1,001.
	reformatted = regexp.MustCompile(`^(\d+[.,]0+|[1-9]\d{0,2}([.,'’\p{Zs}]\d{3})+([.,]00?)?)$`)
)

func unwrapped(cell string) string {
	if parts := protected.FindStringSubmatch(cell); parts != nil {
		return parts[1] + parts[2]
	}
	return cell
}

// checkIntact refuses a cell whose text a spreadsheet has replaced. It takes the cell
// as it is written, so one that is protected passes.
func checkIntact(f field, cell string) error {
	switch {
	case strings.ContainsRune(cell, utf8.RuneError):
		return errors.New("has lost a character to a wrong encoding; check --encoding, or how the file was saved")
	case formulaError.MatchString(cell):
		return errors.New("is a spreadsheet's error, and not a value")
	case orderspec.LooksRounded(cell) && (f == quantity || f.isAmount()):
		return errors.New("has an exponent, so a spreadsheet may have rounded it; give the column a plain number format")
	case orderspec.LooksRounded(cell):
		return errors.New("is a long number that a spreadsheet has rounded; format the column as text, and fill it in again")
	case (f == orderNumber || f == orderID) && reformatted.MatchString(cell):
		return errors.New("looks like a number that a spreadsheet has reformatted, and would name another order; save it in digits alone, or with ' before it if it is right")
	}
	return nil
}
