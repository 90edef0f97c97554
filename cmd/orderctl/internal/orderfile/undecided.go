package orderfile

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/orderd/orderd/internal/text"
)

// A topic matches the headers of columns that can change what an order means.
type topic struct {
	words *regexp.Regexp
	field field // What such a column may hold. If no field can, it calls for a filter.
}

// The first of the topics that matches a header counts.
var topics = []topic{
	{regexp.MustCompile(`(?i)status|cancel|refund|shipped|fulfilled|discount.*(%|percent|pct|rate|code)|(%|percent).*discount`), ""},
	{regexp.MustCompile(`(?i)currency`), currency},
	{regexp.MustCompile(`(?i)discount`), discount},
	{regexp.MustCompile(`(?i)(line|item|row).*total`), lineTotal},
	{regexp.MustCompile(`(?i)total`), total},
	{regexp.MustCompile(`(?i)start`), startTime},
	{regexp.MustCompile(`(?i)expir`), expireTime},
}

// checkDecided refuses a file if the options say nothing about such a column, and notes the flags that would.
func (s *sheet) checkDecided(note func(format string, args ...any)) (err error) {
	for column, name := range s.names {
		i := slices.IndexFunc(topics, func(t topic) bool { return t.words.MatchString(name) })
		if i < 0 || s.ignored[folded(name)] || !slices.Contains(s.unread, name) {
			continue
		}
		use := "--only " + text.ShellWord(name+"=VALUE,…")
		if f := topics[i].field; f != "" {
			use = "--column " + text.ShellWord(string(f)+"="+name)
		}
		note("The column %q has values such as %.40q. Add %s or --ignore %s.",
			name, s.styles[column].samples, use, text.ShellWord(strings.ReplaceAll(name, ",", `\,`)))
		err = errors.New("a column that can change what an order means must be mapped, filtered on or ignored")
	}
	return err
}
