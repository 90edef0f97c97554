package orderspec

import (
	"strings"
	"unicode"

	"github.com/orderd/orderd/internal/fault"
)

const maxNameBytes = 256

// CheckName checks a field that holds an account, a customer, a sku or an order number.
func CheckName(field, name string) error {
	switch {
	case name == "":
		return fault.Field(field, "is required")
	case len(name) > maxNameBytes:
		return fault.Field(field, "has %d bytes, and the limit is %d", len(name), maxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fault.Field(field, "must not contain control characters")
	}
	return nil
}

// checkTrimmed refuses a name that looks the same as another, which lacks the space at its end.
func checkTrimmed(field, name string) error {
	if strings.TrimFunc(name, isSpace) != name {
		return fault.Field(field, "must not begin or end with a space, even an invisible one")
	}
	return nil
}

// isSpace adds the spaces of no width, which Unicode does not count as white space.
func isSpace(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("\u180e\u200b\u2060\ufeff", r)
}
