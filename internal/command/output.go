package command

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/orderd/orderd/internal/text"
)

// A head keeps the start of what is written to it and swallows the rest, so
// that a command with too much to say still gets to its exit status.
type head struct {
	limit int
	kept  []byte // at most one byte past the limit, which tells Clip to mark the cut
}

func (h *head) Write(p []byte) (int, error) {
	h.add(p)
	return len(p), nil
}

func (h *head) add(p []byte) {
	h.kept = append(h.kept, p[:min(len(p), h.limit+1-len(h.kept))]...)
}

func (h *head) String() string {
	return text.Clip(string(h.kept), h.limit)
}

// lineEnds includes the carriage return, with which a progress bar ends each update.
const lineEnds = "\r\n"

// A lastLine remembers the last line written to it that is not blank.
type lastLine struct {
	onLine   func(last string) // called once for each write that ends a line
	finished string
	current  head
}

func newLastLine(onLine func(last string)) *lastLine {
	return &lastLine{onLine: onLine, current: head{limit: text.MaxNote}}
}

// Write looks at the end of p alone, so a flood of short lines costs little
// more than reading it.
func (l *lastLine) Write(p []byte) (int, error) {
	end := bytes.LastIndexAny(p, lineEnds)
	if end >= 0 {
		// The first line in p continues the current one. Any later one replaces it.
		first := bytes.IndexAny(p, lineEnds)
		l.finish(p[:first])
		later := bytes.TrimSpace(p[first:end])
		l.finish(later[bytes.LastIndexAny(later, lineEnds)+1:])
		l.onLine(l.finished)
	}
	l.current.add(p[end+1:])
	return len(p), nil
}

func (l *lastLine) finish(rest []byte) {
	l.current.add(rest)
	l.finished = l.String()
	l.current.kept = l.current.kept[:0]
}

// String counts a line that has no end yet, since the very last may never get one.
func (l *lastLine) String() string {
	return cmp.Or(strings.TrimSpace(l.current.String()), l.finished)
}
