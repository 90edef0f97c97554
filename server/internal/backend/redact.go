package backend

import (
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const (
	// minSecret is the length from which a part of a URL is hidden wherever it
	// turns up. Hiding the 1 of "?v=1" would garble reasons and protect nothing.
	minSecret = 6
	// escaped matches one character as a URL, HTML or JSON escapes it.
	escaped = `(?:%(?:25)*[[:xdigit:]]{2}){1,4}|\+|&#?\w+;|(?:\\u[[:xdigit:]]{4}){1,2}|\\.`
)

// A redactor hides the query and the password of a webhook's URL in text that
// repeats them, as error messages often do. Every caller can read a reason.
type redactor struct {
	secrets *regexp.Regexp // nil if the URL has none
}

func newRedactor(ours *url.URL) (redactor, error) {
	var parts []string
	for pair := range strings.SplitSeq(ours.RawQuery, "&") {
		_, value, _ := strings.Cut(pair, "=")
		for _, part := range []string{pair, value} {
			decoded, _ := url.QueryUnescape(part)
			parts = append(parts, part, decoded)
		}
	}
	if ours.User != nil {
		password, _ := ours.User.Password()
		parts = append(parts, password, base64.StdEncoding.EncodeToString([]byte(ours.User.Username()+":"+password)))
	}
	var patterns []string
	if ours.RawQuery != "" {
		patterns = append(patterns, `(\?)`+anySpelling(ours.RawQuery))
	}
	for _, part := range parts {
		if len(part) >= minSecret {
			patterns = append(patterns, anySpelling(part))
		}
	}
	if len(patterns) == 0 {
		return redactor{}, nil
	}
	secrets, err := regexp.Compile(strings.Join(patterns, "|"))
	if err != nil {
		return redactor{}, errors.New("the URL is too long") // err would quote it
	}
	secrets.Longest() // One secret may be the start of another.
	return redactor{secrets}, nil
}

// anySpelling returns a pattern for s, whichever of its characters were escaped.
// Nothing escapes the letters and digits of ASCII.
func anySpelling(s string) string {
	var pattern strings.Builder
	for _, r := range s {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			pattern.WriteRune(r)
		} else {
			pattern.WriteString("(?:" + regexp.QuoteMeta(string(r)) + "|" + escaped + ")")
		}
	}
	return pattern.String()
}

func (r redactor) hide(said string) string {
	if r.secrets == nil {
		return said
	}
	return r.secrets.ReplaceAllString(said, "${1}…")
}
