package ctl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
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
	number  int
	order   *ordersv1.OrderRequest
	problem error
}

// orderLines yields the lines that are not blank, and ends after a read error.
func orderLines(file io.Reader) iter.Seq2[orderLine, error] {
	return func(yield func(orderLine, error) bool) {
		reader := bufio.NewReaderSize(decoded(file), longestLine)
		for number := 1; ; number++ {
			line := orderLine{number: number}
			content, err := reader.ReadSlice('\n')
			for errors.Is(err, bufio.ErrBufferFull) {
				line.problem = fmt.Errorf("longer than %d MiB; put each order on a line of its own", longestLine>>20)
				_, err = reader.ReadSlice('\n')
			}
			if err != nil && !errors.Is(err, io.EOF) {
				yield(line, err)
				return
			}
			// Files that were joined have a byte-order mark at each seam.
			if content = bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff"))); line.problem == nil && len(content) > 0 {
				line.order, line.problem = parseOrder(content)
			}
			if (line.order != nil || line.problem != nil) && !yield(line, nil) || err != nil {
				return
			}
		}
	}
}

// protojsonPrefix is the start of its errors, whose "line 1" would mislead.
var protojsonPrefix = regexp.MustCompile(`^proto:.(syntax error )?(\(line \d+:\d+\): )?`)

// parseOrder reads an OrderDetails, which has every field of an OrderRequest. So
// what export writes is read, while a misspelt field is still an error.
func parseOrder(line []byte) (*ordersv1.OrderRequest, error) {
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return nil, errors.New("not UTF-8 text; save the file as UTF-8")
	}
	if line[0] != '{' || line[len(line)-1] != '}' {
		return nil, errors.New("not a whole JSON object; put each order on a line of its own, with no comma after it")
	}
	if bytes.Contains(line, []byte("}\r{")) {
		return nil, errors.New("the lines end in CR alone; save the file with LF or CRLF")
	}
	var order ordersv1.OrderDetails
	if err := protojson.Unmarshal(line, &order); err != nil {
		return nil, errors.New(text.Clip(protojsonPrefix.ReplaceAllString(err.Error(), ""), text.MaxNote))
	}
	// The server works out the total. One that says otherwise is not dropped in
	// silence, since the backend would then charge another sum.
	var sum int64
	for _, item := range order.GetItems() {
		sum += item.GetQuantity() * item.GetUnitPrice()
	}
	if order.GetTotal() != 0 && order.GetTotal() != sum {
		return nil, fmt.Errorf("total is %d, but the items add up to %d", order.GetTotal(), sum)
	}
	return &ordersv1.OrderRequest{
		OrderId: order.GetOrderId(), Account: order.GetAccount(), Items: order.GetItems(),
		Currency: order.GetCurrency(), Metadata: order.GetMetadata(),
	}, nil
}
