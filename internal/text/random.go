package text

import (
	"regexp"
	"strings"
)

var (
	capitalisedWord = regexp.MustCompile(`[A-Z][a-z]{3,}`)
	// random matches a run of letters and digits that jumps three times between letters and
	// digits or from small letters to capitals; a long number, decimal or hex; or a UUID.
	random = regexp.MustCompile(`(?:(?:[a-zA-Z][0-9]|[0-9][a-zA-Z]|[a-z][A-Z])[[:alnum:]]*){3}|[[:xdigit:]]{15}|[[:xdigit:]-]{36}`)
)

// LooksRandom tells a generated token from a name such as "store1234" or "CreateNewSalesOrder".
func LooksRandom(s string) bool {
	return random.MatchString(capitalisedWord.ReplaceAllStringFunc(s, strings.ToLower))
}
