package ctl

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// longestLine holds the largest order that export can write, with every
// character of it escaped.
const longestLine = 4 << 20

// decoded reads UTF-8, or UTF-16 with a byte-order mark, as UTF-8. Bytes in
// another encoding pass unchanged, to be refused rather than replaced.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// An orderLine is a line of an import file: an order, or why it is not one.
type orderLine struct {
	number   int
	text     string
	order    *ordersv1.OrderRequest
	finished bool // It was exported with a final status.
	problem  error
}

// orderLines is parsedLines, except that a file which starts like an
// otherFormat yields that as its error, and nothing else.
func orderLines(file io.Reader) iter.Seq2[orderLine, error] {
	return func(yield func(orderLine, error) bool) {
		next, stop := iter.Pull2(parsedLines(file))
		defer stop()
		line, err, more := next()
		if suspects := formatsStartingWith(line.text); len(suspects) > 0 {
			first := line
			line, err, more = next()
			for _, format := range suspects {
				if format.second.MatchString(line.text) {
					yield(first, format)
					return
				}
			}
			if !yield(first, nil) {
				return
			}
		}
		for more && yield(line, err) {
			line, err, more = next()
		}
	}
}

// parsedLines yields the lines that are not blank, and ends after a read error.
func parsedLines(file io.Reader) iter.Seq2[orderLine, error] {
	return func(yield func(orderLine, error) bool) {
		reader := bufio.NewReaderSize(decoded(file), longestLine)
		for number := 1; ; number++ {
			line := orderLine{number: number}
			content, err := reader.ReadSlice('\n')
			// Files that were joined have a byte-order mark at each seam.
			line.text = strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
			for errors.Is(err, bufio.ErrBufferFull) {
				line.problem = fmt.Errorf("longer than %d MiB; put each order on a line of its own", longestLine>>20)
				_, err = reader.ReadSlice('\n')
			}
			if err != nil && !errors.Is(err, io.EOF) {
				yield(line, err)
				return
			}
			if line.problem == nil && line.text != "" {
				line.order, line.finished, line.problem = parseOrder([]byte(line.text))
			}
			if (line.order != nil || line.problem != nil) && !yield(line, nil) || err != nil {
				return
			}
		}
	}
}
