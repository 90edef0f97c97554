package text

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^\w[\w./:-]*$`)

// ShellWord quotes s for a shell, where #1001 would begin a comment and $(…) would run.
func ShellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
