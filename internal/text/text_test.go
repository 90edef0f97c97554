package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestClip(t *testing.T) {
	const limit = len(CutMark) + 4
	for _, test := range []struct{ name, in, want string }{
		{"empty", "", ""},
		{"controls stay", "a\r\n\t\x1b", "a\r\n\t\x1b"},
		{"at the limit", "123456789012", "123456789012"},
		{"past the limit", "1234567890123", "1234" + CutMark},
		{"NUL", "a\x00b", "a\uFFFDb"},
		{"invalid UTF-8", "a\xff\xfeb", "a\uFFFDb"},
		{"a cut through a character", "123€€€€", "123" + CutMark},
		{"repair makes it too long", "\x00\x00\x00\x00\x00", "\uFFFD" + CutMark},
		{"repair hides that it was too long", strings.Repeat("\xff", 100), "\uFFFD" + CutMark},
	} {
		if got := Clip(test.in, limit); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func FuzzClip(f *testing.F) {
	for _, seed := range []string{"plain", "😀😀😀😀😀", "\x00\xff\x00\xff\x00\xff", "1234567\xf0\x9f\x98"} {
		for room := range uint8(12) {
			f.Add(seed, room)
		}
	}
	f.Fuzz(func(t *testing.T, in string, room uint8) {
		limit := len(CutMark) + int(room)
		fit := func(s string) bool { return len(s) <= limit && utf8.ValidString(s) && !strings.Contains(s, "\x00") }
		got := Clip(in, limit)
		if !fit(got) || (fit(in) && got != in) || (len(in) > limit && !strings.HasSuffix(got, CutMark)) {
			t.Errorf("Clip(%q, %d) = %q", in, limit, got)
		}
	})
}
