package orderfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// telling has the words of the headers whose columns can change what an order means, with
// the field that such a column may hold. A status has none, as it calls for a filter.
var telling = []struct {
	words *regexp.Regexp
	field field
}{
	{regexp.MustCompile(`(?i)status|cancel|refund|shipped|fulfilled`), ""},
	{regexp.MustCompile(`(?i)currency`), currency},
	{regexp.MustCompile(`(?i)discount`), discount},
	{regexp.MustCompile(`(?i)(line|item|row).*total`), lineTotal},
	{regexp.MustCompile(`(?i)total`), total},
	{regexp.MustCompile(`(?i)start`), startTime},
	{regexp.MustCompile(`(?i)expir`), expireTime},
}

// An UndecidedError lists the columns that can change what an order means, and that the options say nothing about.
type UndecidedError struct{ Columns []Undecided }

// An Undecided column may hold Field. If that is empty, it holds a status.
type Undecided struct{ Header, Values, Field string }

func (*UndecidedError) Error() string {
	return "a column that can change what an order means must be mapped, filtered on or ignored"
}

func (s *sheet) checkDecided() error {
	var undecided []Undecided
	for i, name := range s.names {
		// Many files have a rate under this header, which only a total would show up.
		mayBeRate := fieldNamed(name) == discount && s.has(discount) && s.columns[discount] == "" && !s.has(total) && !s.styles[i].money
		if !mayBeRate && (s.ignored[folded(name)] || !slices.Contains(s.unread, name)) {
			continue
		}
		for _, topic := range telling {
			if topic.words.MatchString(name) {
				undecided = append(undecided, Undecided{name, s.styles[i].values(), string(topic.field)})
				break
			}
		}
	}
	if undecided != nil {
		return &UndecidedError{undecided}
	}
	return nil
}

func (s style) values() string {
	if len(s.samples) == 0 {
		return "only empty cells"
	}
	var shown []string
	for _, sample := range s.samples {
		shown = append(shown, fmt.Sprintf("%.40q", sample))
	}
	if len(shown) > mostSamples {
		shown[mostSamples] = "…"
	}
	return strings.Join(shown, ", ")
}
