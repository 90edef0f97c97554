// Package text makes what backends and handlers say fit to store and send.
package text

import (
	"strings"
	"unicode/utf8"
)

// The most bytes kept of each kind of text.
const (
	MaxReply = 64 << 10
	MaxNote  = 1 << 10
	MaxStack = 16 << 10
)

// CutMark ends a text that was longer than its limit.
const CutMark = "…[cut]"

// Clip returns s as valid UTF-8 without NUL, in at most limit bytes. Protobuf
// refuses the former and PostgreSQL the latter.
func Clip(s string, limit int) string {
	// Repair can shorten a text, so the length that counts is the original's.
	long := len(s) > limit
	if long {
		s = s[:limit]
	}
	s = strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
	if !long && len(s) <= limit {
		return s
	}
	end := min(len(s), limit-len(CutMark))
	for end < len(s) && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + CutMark
}
