package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// A console is the only way out to the user, and escapes whatever passes, so no
// command can forget to. Results go to stdout from one goroutine; notes go to
// stderr from any.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	json           bool
	writeErr       error // The first result that could not be written.

	mu       sync.Mutex // Guards stderr and the fields below.
	bar      *progressbar.ProgressBar
	lastRare time.Time
}

// A table is rows of cells, to be printed in aligned columns.
type table [][]string

// show prints a result: the message under --json, and else the tables.
func (c *console) show(message proto.Message, tables ...table) {
	if c.json {
		c.printMessage(message)
		return
	}
	for i, rows := range tables {
		if i > 0 && len(rows) > 0 {
			c.write("\n")
		}
		c.printTable(rows)
	}
}

func (c *console) printTable(rows table) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, escape(cell, goEscape), "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // A strings.Builder does not fail.
	for line := range strings.Lines(aligned.String()) {
		c.write(strings.TrimRight(line, " \n") + "\n")
	}
}

func (c *console) printf(format string, args ...any) {
	c.write(escape(fmt.Sprintf(format, args...), goEscape) + "\n")
}

// showCounts prints what became of many orders: the counts under --json, and else the sentence.
func (c *console) showCounts(counts any, format string, args ...any) {
	if c.json {
		c.printJSON(json.Marshal(counts))
	} else {
		c.printf(format, args...)
	}
}

func (c *console) printMessage(message proto.Message) {
	c.printJSON(protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message))
}

// printJSON prints what a Marshal function returned, on one line.
func (c *console) printJSON(encoded []byte, err error) {
	// protojson varies its spacing from build to build, which would spoil a diff.
	var compact bytes.Buffer
	if err == nil {
		err = json.Compact(&compact, encoded)
	}
	if err != nil {
		c.writeErr = fmt.Errorf("writing JSON: %w", err)
		return
	}
	c.write(escape(compact.String(), jsonEscape) + "\n")
}

func (c *console) write(text string) {
	if c.writeErr == nil {
		_, c.writeErr = io.WriteString(c.stdout, text)
	}
}

// note prints a line on stderr.
func (c *console) note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
	}
	fmt.Fprintln(c.stderr, escape(fmt.Sprintf(format, args...), goEscape))
}

// noteRarely is note for what many goroutines may say again and again.
func (c *console) noteRarely(format string, args ...any) {
	c.mu.Lock()
	due := time.Since(c.lastRare) > 10*time.Second
	if due {
		c.lastRare = time.Now()
	}
	c.mu.Unlock()
	if due {
		c.note(format, args...)
	}
}

// showProgress draws a bar until stop is called, if stderr is a terminal. A
// total of -1 is unknown.
func (c *console) showProgress(label string, total int64) (stop func()) {
	if file, ok := c.stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) || total == 0 {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bar = progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(c.stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond),
	)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		_ = c.bar.Clear()
		c.bar = nil
	}
}

func (c *console) advance(steps int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Add(steps)
	}
}

// escape spells out each character that a terminal would obey rather than show.
// Invalid UTF-8 becomes U+FFFD.
func escape(text string, spell func(rune) string) string {
	var safe strings.Builder
	safe.Grow(len(text))
	for _, r := range text {
		if unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			safe.WriteString(spell(r))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

// jsonEscape keeps the value: compact JSON has such characters only in strings.
func jsonEscape(r rune) string { return fmt.Sprintf(`\u%04x`, r) }
