// Package orderfile reads orders from the JSON and CSV files that shops and
// spreadsheets write.
//
// A fault in one order makes that [Entry] bad, and the reading goes on. A fault that
// leaves it open which orders the file holds is an error, and ends the reading. Nothing
// is guessed, because an order that has been accepted cannot be corrected by a second import.
package orderfile

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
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

	Foreign  bool // It is a line that does not even begin as a JSON object does.
	Finished bool // It was exported with a final status.
	Erased   bool // It was exported after its erasure, so Order has little but its number.
}

// Defaults stand in for what an order of the file lacks.
type Defaults struct{ Account, Currency string }

func (d Defaults) fillIn(order *ordersv1.OrderRequest) {
	order.Account, order.Currency = cmp.Or(order.GetAccount(), d.Account), cmp.Or(order.GetCurrency(), d.Currency)
}

// largestFile bounds the files that must be read to their end before any order is sent.
const largestFile = 256 << 20

const byteOrderMark = "\ufeff"

// decoded reads UTF-8, or UTF-16 with a byte-order mark, as UTF-8. Bytes in
// another encoding pass unchanged, to be refused rather than replaced.
func decoded(r io.Reader) io.Reader {
	return text.Decoder(encoding.Nop).Reader(r)
}

func readWhole(file io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if len(content) > largestFile {
		return nil, fmt.Errorf("the file is larger than %d MiB; split it, or give one JSON object a line", largestFile>>20)
	}
	return content, err
}

func isText(content []byte) bool { return utf8.Valid(content) && bytes.IndexByte(content, 0) < 0 }
