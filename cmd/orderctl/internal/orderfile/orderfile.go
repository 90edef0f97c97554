// Package orderfile reads orders from the JSON and CSV files that shops and
// spreadsheets write.
//
// A fault in one order makes that [Entry] bad, and the reading goes on. A fault that
// leaves it open which orders the file holds is an error, and ends the reading. Nothing
// is guessed, because an order that has been accepted cannot be corrected by a second import.
package orderfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
)

// An Entry is an order that passes [orderspec.Check], or why a part of a file is none.
type Entry struct {
	Place   string // Such as "line 7", or "row 7, column price".
	Bytes   int    // How much of the file it stands for.
	Order   *ordersv1.OrderRequest
	Problem error

	Skipped string // Why it is not wanted, though nothing is wrong with it. It has no Order.
	Erased  bool   // It was exported after its erasure, so Order has little but its number.
}

// A File is what orders are read from.
type File struct {
	io.Reader
	Name string
	Size int64 // Not positive if it is unknown.
}

// Read yields the entries of a file, and ends after an error. It calls note with
// what a user should know about how the file was read.
func Read(file File, options Options, note func(format string, args ...any)) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		each := func(entry Entry) bool { return yield(entry, nil) }
		raw := bufio.NewReader(file)
		reader := bufio.NewReaderSize(text.Decoder(cmp.Or(options.Encoding.charset, encoding.Nop)).Reader(raw), longestLine)
		var err error
		switch {
		case isWorkbook(raw):
			err = errors.New("this is a workbook or an archive, and not text; open it, and save the orders' sheet as CSV UTF-8")
		case options.CSV || isCSV(file.Name, reader):
			err = readCSV(reader, file.Size, options, note, each)
		case options.From != "" || len(options.Column)+len(options.Only)+len(options.Ignore) > 0:
			err = errors.New("--from, --column, --only and --ignore are for CSV; add --csv")
		case startsDocument(reader):
			err = readDocument(reader, options, each)
		default:
			err = readLines(reader, options, each)
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

func isCSV(name string, reader *bufio.Reader) bool {
	extension := strings.ToLower(filepath.Ext(name))
	if extension == ".txt" { // People give this name to both formats.
		start, _ := reader.Peek(longestLine)
		return bytes.IndexAny(bytes.TrimSpace(start), "{[") != 0
	}
	return extension == ".csv" || extension == ".tsv"
}

// isWorkbook goes by the first bytes, since some shops give tab-separated text a name that ends in .xls.
func isWorkbook(raw *bufio.Reader) bool {
	const zip, oldExcel = "PK\x03\x04", "\xd0\xcf\x11\xe0"
	start, _ := raw.Peek(len(zip))
	return string(start) == zip || string(start) == oldExcel
}

// largestFile bounds the files that must be read to their end before any order is sent.
const largestFile = 256 << 20

var errTooLarge = fmt.Errorf("the file is larger than %d MiB; split it, or give one JSON object a line", largestFile>>20)

const byteOrderMark = "\ufeff"

var errNotText = errors.New("not UTF-8 text; name the file's encoding, as in --encoding windows-1252, or save it as UTF-8")

func isText(content string) bool {
	return utf8.ValidString(content) && !strings.Contains(content, "\x00")
}
