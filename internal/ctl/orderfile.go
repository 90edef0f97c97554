package ctl

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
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

// protojsonPrefix is the start of its errors, whose "line 1" would mislead.
var protojsonPrefix = regexp.MustCompile(`^proto:.(syntax error )?(\(line \d+:\d+\): )?`)

// parseOrder reads an OrderDetails, which has every field of an OrderRequest. So
// what export writes is read, while a misspelt field is still an error.
func parseOrder(line []byte) (request *ordersv1.OrderRequest, finished bool, err error) {
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return nil, false, errors.New("not UTF-8 text; save the file as UTF-8")
	}
	if line[0] != '{' || line[len(line)-1] != '}' {
		return nil, false, errors.New("not a whole JSON object; put each order on a line of its own, with no comma after it")
	}
	if bytes.Contains(line, []byte("}\r{")) {
		return nil, false, errors.New("the lines end in CR alone; save the file with LF or CRLF")
	}
	if err := checkWholeNumbers(line); err != nil {
		return nil, false, err
	}
	var order ordersv1.OrderDetails
	if err := protojson.Unmarshal(line, &order); err != nil {
		return nil, false, errors.New(text.Clip(protojsonPrefix.ReplaceAllString(err.Error(), ""), text.MaxNote))
	}
	// The server works out the total. One that says otherwise is not dropped in
	// silence, since the backend would then charge another sum.
	var sum int64
	for _, item := range order.GetItems() {
		sum += item.GetQuantity() * item.GetUnitPrice()
	}
	if order.GetTotal() != 0 && order.GetTotal() != sum {
		return nil, false, fmt.Errorf("total is %d, but the items add up to %d", order.GetTotal(), sum)
	}
	return &ordersv1.OrderRequest{
		OrderId: order.GetOrderId(), Account: order.GetAccount(), Items: order.GetItems(),
		Currency: order.GetCurrency(), Metadata: order.GetMetadata(),
	}, order.GetStatus() == ordersv1.Status_STATUS_CONFIRMED || verdict(&order) != nil, nil
}

// checkWholeNumbers refuses what protojson would take: a price of 12.00 as 12
// cents, and 1.23457E+15 as an id.
func checkWholeNumbers(line []byte) error {
	var order struct {
		OrderID json.Number
		ProtoID json.Number `json:"order_id"`
		Items   []struct {
			Quantity, UnitPrice json.Number
			ProtoPrice          json.Number `json:"unit_price"`
		}
	}
	_ = json.Unmarshal(line, &order) // protojson names whatever else is wrong.
	pointed := func(n json.Number) bool { return strings.ContainsAny(string(n), ".eE") }
	if id := cmp.Or(order.OrderID, order.ProtoID); pointed(id) {
		return fmt.Errorf("the order id %.40s has a point or an exponent; a spreadsheet may have rounded it", id)
	}
	for _, item := range order.Items {
		if pointed(item.Quantity) {
			return fmt.Errorf("the quantity %.40s has a point or an exponent; write it in digits alone", item.Quantity)
		}
		if price := cmp.Or(item.UnitPrice, item.ProtoPrice); pointed(price) {
			return fmt.Errorf("the price %.40s has a point or an exponent; prices are in minor units, such as 1299 for 12.99", price)
		}
	}
	return nil
}
