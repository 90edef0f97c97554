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
	// word matches a word in lower case or with a capital, or a version such as v2.
	word = `(?:\pL[\p{Ll}\p{Lo}]{0,14}|v?\d{1,2})`
)

// ordinary matches the parts of a URL that are names and not tokens: a word or two,
// as in "orders", "newOrder" or "ship-v2.php", or a short number or a date.
var ordinary = regexp.MustCompile(`^(?:` + word + `(?:[-_ ]` + word + `|\p{Lu}\p{Ll}{2,14})?(?:\.[a-z]{2,4})?|[\d.-]{1,10})$`)

// A redactor hides the secrets of a webhook's URL in answers that repeat them,
// since every caller can read an order. Nothing marks a part of a URL as secret,
// so it hides more where a wrong guess costs less.
type redactor struct {
	// inReplies matches the password and whatever looks like a token. A receipt
	// is the shop's record, and must keep words that happen to be in the URL.
	inReplies *regexp.Regexp
	// inReasons also matches the whole path, the whole query and its ordinary values.
	inReasons *regexp.Regexp
}

func newRedactor(ours *url.URL) (redactor, error) {
	var likely, possible []string // patterns
	for segment := range strings.SplitSeq(ours.EscapedPath(), "/") {
		if decoded, _ := url.PathUnescape(segment); !ordinary.MatchString(decoded) {
			likely = append(likely, patternsOf(segment, decoded)...)
		}
	}
	for pair := range strings.SplitSeq(ours.RawQuery, "&") {
		decodedPair, _ := url.QueryUnescape(pair)
		possible = append(possible, patternsOf(pair, decodedPair)...)
		value := pair[strings.Index(pair, "=")+1:]
		decoded, _ := url.QueryUnescape(value)
		possible = append(possible, patternsOf(value, decoded)...)
		if len(value) >= minSecret && value != pair {
			likely = append(likely, patternsOf(pair, decodedPair)...)
		}
		if !ordinary.MatchString(decoded) {
			likely = append(likely, patternsOf(value, decoded)...)
		}
	}
	if ours.User != nil {
		password, _ := ours.User.Password()
		likely = append(likely, patternsOf(password, base64.StdEncoding.EncodeToString([]byte(ours.User.Username()+":"+password)))...)
	}
	if ours.RawQuery != "" {
		possible = append(possible, `(?P<lead>\?)`+anySpelling(ours.RawQuery))
	}
	if len(ours.Path) > minSecret {
		possible = append(possible, `(?P<lead>`+anySpelling("/")+`)`+anySpelling(ours.Path[1:]))
	}
	inReplies, replyErr := anyOf(likely)
	inReasons, reasonErr := anyOf(append(possible, likely...))
	if replyErr != nil || reasonErr != nil {
		return redactor{}, errors.New("the URL is too long") // The errors would quote it.
	}
	return redactor{inReplies, inReasons}, nil
}

// patternsOf returns a pattern for each part that is long enough to be a secret.
func patternsOf(parts ...string) (patterns []string) {
	for _, part := range parts {
		if len(part) >= minSecret {
			patterns = append(patterns, anySpelling(part))
		}
	}
	return patterns
}

// anyOf returns nil if there are no patterns.
func anyOf(patterns []string) (*regexp.Regexp, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	secrets, err := regexp.Compile(strings.Join(patterns, "|"))
	if err != nil {
		return nil, err
	}
	secrets.Longest() // One secret may be the start of another.
	return secrets, nil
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

func (r redactor) reply(said string) string  { return hide(r.inReplies, said) }
func (r redactor) reason(said string) string { return hide(r.inReasons, said) }

// hide keeps the "/" or "?" that leads a whole path or query.
func hide(secrets *regexp.Regexp, said string) string {
	if secrets == nil {
		return said
	}
	return secrets.ReplaceAllString(said, "${lead}…")
}
