package backend

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/orderd/orderd/internal/text"
)

const (
	// minSecret is the length from which a part of a URL is hidden wherever it
	// turns up. Hiding the 1 of "?v=1" would garble reasons and protect nothing.
	minSecret = 6
	// maxURL keeps the patterns for a URL within what package regexp compiles.
	maxURL = 4 << 10
	// escaped matches one character as a URL, HTML or JSON escapes it.
	escaped = `(?:%(?:25)*[[:xdigit:]]{2}){1,4}|\+|&#?\w+;|(?:\\u[[:xdigit:]]{4}){1,2}|\\.`
	// queryEnd tells a whole query from the start of a longer one.
	queryEnd = `(?P<trail>$|[^&\w]|&#?\w+;)`
)

// A redactor hides the secrets of a webhook's URL in answers that repeat them,
// since every caller can read an order. Nothing marks a part of a URL as secret,
// so it hides more where a wrong guess costs less.
type redactor struct {
	// inReplies matches credentials, the parts that look random, and an echo of the request.
	// A receipt is the shop's record, and must keep names that happen to be in the URL.
	inReplies func() *regexp.Regexp
	// inReasons matches every part.
	inReasons func() *regexp.Regexp
}

func newRedactor(ours *url.URL) (redactor, error) {
	if len(ours.String()) > maxURL {
		return redactor{}, fmt.Errorf("the URL is longer than %d bytes", maxURL)
	}
	var credentials []string
	if password, _ := ours.User.Password(); ours.User != nil {
		basic := base64.StdEncoding.EncodeToString([]byte(ours.User.Username() + ":" + password))
		credentials = patternsOf(cmp.Or(password, ours.User.Username()), basic)
	}
	parts := []string{ours.User.Username()}
	for segment := range strings.SplitSeq(ours.EscapedPath(), "/") {
		decoded, _ := url.PathUnescape(segment)
		parts = append(parts, segment, decoded)
	}
	var pairs []string
	for pair := range strings.SplitSeq(ours.RawQuery, "&") {
		value := pair[strings.Index(pair, "=")+1:]
		decoded, _ := url.QueryUnescape(value)
		decodedPair, _ := url.QueryUnescape(pair)
		parts, pairs = append(parts, value, decoded), append(pairs, pair, decodedPair)
	}
	replies, reasons := credentials, slices.Concat(credentials, patternsOf(parts...), patternsOf(pairs...))
	replies = append(replies, patternsOf(slices.DeleteFunc(parts, func(part string) bool { return !text.LooksRandom(part) })...)...)

	path := `(?P<lead>` + anySpelling("/") + `)` + anySpelling(strings.TrimPrefix(ours.Path, "/"))
	if len(ours.Path) > minSecret {
		reasons = append(reasons, path)
	}
	if query := anySpelling(ours.RawQuery); query != "" {
		reasons = append(reasons, `(?P<lead>\?)`+query)
		replies = append(replies, `(?P<lead>\?)`+query+queryEnd, path+anySpelling("?")+query+queryEnd)
		if len(ours.RawQuery) >= minSecret {
			replies = append(replies, `\b`+query+queryEnd)
		}
	} else if text.LooksRandom(ours.Path) {
		replies = append(replies, path)
	}
	return redactor{anyOf(replies), anyOf(reasons)}, nil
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

// anyOf compiles the patterns when they are first needed, since that takes much memory,
// and most of a thousand backends may be idle. Without patterns the result is nil.
func anyOf(patterns []string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp {
		if len(patterns) == 0 {
			return nil
		}
		secrets := regexp.MustCompile(strings.Join(patterns, "|"))
		secrets.Longest() // One secret may be the start of another.
		return secrets
	})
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

func (r redactor) reply(said string) string  { return hide(r.inReplies(), said) }
func (r redactor) reason(said string) string { return hide(r.inReasons(), said) }

// hide also clips. It keeps the "/" or "?" that leads a whole path or query.
func hide(secrets *regexp.Regexp, said string) string {
	hidden := said
	if secrets != nil {
		hidden = secrets.ReplaceAllString(said, "${lead}…${trail}")
	}
	// The cut moves up with the text, or it could let in half a secret from the end of what was read.
	saved := max(len(said)-len(hidden), 0)
	return text.Clip(hidden, max(text.MaxReply-saved, len(text.CutMark)))
}
