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

// In each list, the first topic that matches a header counts.
var (
	topics = []topic{
		{regexp.MustCompile(`(?i)status|cancel|refund|shipped|fulfilled`), ""},
		{regexp.MustCompile(`(?i)currency`), currency},
		{regexp.MustCompile(`(?i)discount`), discount},
		{regexp.MustCompile(`(?i)tax.?total|total.?tax`), tax},
		{regexp.MustCompile(`(?i)shipping.?total|total.?shipping`), shipping},
		{regexp.MustCompile(`(?i)(line|item|row).*total`), lineTotal},
		{regexp.MustCompile(`(?i)total`), total},
		{regexp.MustCompile(`(?i)start`), startTime},
		{regexp.MustCompile(`(?i)expir`), expireTime},
	}
	// These words head addresses and codes too, so they count only above an amount, and only if no total would miss it.
	moneyTopics = []topic{
		{regexp.MustCompile(`(?i)tax|dut(y|ies)|(\b|_)(vat|gst)`), tax},
		{regexp.MustCompile(`(?i)coupon|promo|voucher`), discount},
		{regexp.MustCompile(`(?i)shipping|postage|freight|delivery|wrap`), shipping},
		{regexp.MustCompile(`(?i)amount|sales|revenue`), lineTotal},
	}

	namesNoMoney   = regexp.MustCompile(`(?i)zip|postal|code|phone|address|number|date|days|weight|(\b|_)ids?\b`)
	namesRate      = regexp.MustCompile(`(?i)%|percent|pct|rate|code`)
	nonzeroAmount  = regexp.MustCompile(`^[-(]?(\pL{0,3}\p{Sc}|\pL{2,3}[.\p{Zs}])?[-\p{Zs}]*[0.,]*[1-9][\d.,\p{Zs}]*(\p{Sc}|\pL{2,3}\.?|%)?\)?$`)
	finishedStatus = regexp.MustCompile(`(?i)^(cancell?ed|refunded|returned|voided|shipped|dispatched|delivered|fulfilled|completed?)$`)
)

// topicOf reports whether a column can change what an order means, and which field it may hold.
func (s *sheet) topicOf(column int) (_ field, matters bool) {
	name, samples, candidates := s.names[column], s.styles[column].samples, topics
	if !s.has(total) && !namesNoMoney.MatchString(name) && slices.ContainsFunc(samples, nonzeroAmount.MatchString) {
		candidates = slices.Concat(topics, moneyTopics)
	}
	i := slices.IndexFunc(candidates, func(t topic) bool { return t.words.MatchString(name) })
	if i < 0 {
		return "", slices.ContainsFunc(samples, finishedStatus.MatchString)
	}
	f := candidates[i].field
	if (f == tax || f == discount) && namesRate.MatchString(name) {
		return "", true
	}
	return f, true
}

// checkDecided refuses a file if the options say nothing about such a column, and notes the flags that would.
func (s *sheet) checkDecided(note func(format string, args ...any)) (err error) {
	for column, name := range s.names {
		f, matters := s.topicOf(column)
		if !matters || s.ignored[folded(name)] || !slices.Contains(s.unread, name) {
			continue
		}
		use := "--only " + text.ShellWord(name+"=VALUE,…")
		if f != "" {
			use = "--column " + text.ShellWord(string(f)+"="+name)
		}
		note("The column %q has values such as %.40q. Add %s or --ignore %s.",
			name, s.styles[column].samples, use, text.ShellWord(strings.ReplaceAll(name, ",", `\,`)))
		err = errors.New("a column that can change what an order means must be mapped, filtered on or ignored")
	}
	return err
}
