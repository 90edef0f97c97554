package command

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/orderd/orderd/internal/text"
)

func TestLastLineDoesNotDependOnHowOutputIsSplit(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\n", "\r\n", "\r", " ", "a", "b", "€", strings.Repeat("long", 200)})
	rapid.Check(t, func(t *rapid.T) {
		output := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		var want string
		for line := range strings.Lines(strings.ReplaceAll(output, "\r", "\n")) {
			if line = strings.TrimSpace(line); line != "" {
				want = text.Clip(line, text.MaxNote)
			}
		}

		heard := false
		last := newLastLine(func(string) { heard = true })
		for rest := []byte(output); len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "write")
			_, _ = last.Write(rest[:n])
			rest = rest[n:]
		}
		// Where a long line is cut depends on the blanks around it.
		if got := last.String(); got != want && (len(want) < text.MaxNote/2 || !strings.HasPrefix(got, want[:text.MaxNote/2])) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if heard != strings.ContainsAny(output, "\r\n") || len(last.current.kept) > text.MaxNote+1 {
			t.Fatalf("heard a line: %v; holds %d bytes", heard, len(last.current.kept))
		}
	})
}
