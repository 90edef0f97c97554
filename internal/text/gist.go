package text

import "regexp"

// preamble matches a failure that says how a backend ended before it quotes the backend's own words.
var preamble = regexp.MustCompile(`(?s)^the (?:webhook answered|command ended with) ([^:(]+): (.+)`)

// Gist puts a backend's own words first, since a list has room only for the start of a failure.
func Gist(failure string) string { return preamble.ReplaceAllString(failure, "$2 ($1)") }
