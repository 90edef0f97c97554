package ctl

import (
	"encoding/csv"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// A metadataColumn is the key of a metadata.KEY.
type metadataColumn string

func (c *metadataColumn) UnmarshalText(text []byte) error {
	key, found := strings.CutPrefix(string(text), "metadata.")
	if !found || key == "" {
		return fmt.Errorf("%q is not metadata.KEY", text)
	}
	*c = metadataColumn(key)
	return nil
}

func financeHeading(keys []metadataColumn) []string {
	names := slices.Concat(orderfile.FinanceHeading, []string{"customer"})
	for _, key := range keys {
		names = append(names, textCell("metadata."+string(key)))
	}
	return names
}

func financeRow(order *ordersv1.OrderDetails, keys []metadataColumn) []string {
	cells := []string{
		textCell(string(numberOf(order))), textCell(order.GetAccount()), enumText(order.GetStatus()),
		textCell(order.GetCurrency()), orderspec.FormatAmount(big.NewInt(order.GetTotal()), order.GetCurrency()),
		zonedTime(order.GetCreateTime()), zonedTime(order.GetFinishTime()),
		textCell(order.GetReason()), textCell(order.GetReceipt()), textCell(order.GetCustomer()),
	}
	for _, key := range keys {
		cells = append(cells, textCell(order.GetMetadata()[string(key)]))
	}
	return cells
}

// zonedTime is local, so that its date is the one that --since yesterday means.
func zonedTime(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Local().Format(time.RFC3339)
}

// formulaStart has the full-width signs too, which spreadsheets in East Asia obey. A spreadsheet
// that splits on semicolons does not see this file's quotes as enclosing anything, so for it a
// new cell begins after each semicolon and each line break.
var formulaStart = regexp.MustCompile(`(^|[;\n])([\t\f\r\pZ"]*[=+\-@＝＋－＠])`)

// fragileNumber matches the digits that a spreadsheet would strip of zeros, round, or take for a power of ten, a date or a time.
var fragileNumber = regexp.MustCompile(`^(0\d+|\d{12,}|\d+[eE.,]\d+|(\d\d?|(19|20)\d\d)([-/:]\d\d?){1,2})$`)

// textCell returns a cell that neither a spreadsheet nor a terminal will obey or change.
func textCell(text string) string {
	if fragileNumber.MatchString(text) {
		return `="` + text + `"`
	}
	text = formulaStart.ReplaceAllString(text, "$1'$2")
	return escape(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) string {
		if r == '\n' { // The cell's quotes keep it inside.
			return "\n"
		}
		return goEscape(r)
	})
}

// printCSV escapes nothing, so any text from an order must have passed [textCell].
func (c *console) printCSV(cells []string) {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{cells}) // A strings.Builder does not fail.
	c.write(line.String())
}
