package ctl

import (
	"encoding/csv"
	"math/big"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

var financeHeading = []string{"order_number", "account", "status", "currency", "total", "created", "finished", "reason", "receipt"}

func financeRow(order *ordersv1.OrderDetails) []string {
	return []string{
		string(numberOf(order)), order.GetAccount(), enumText(order.GetStatus()),
		order.GetCurrency(), orderspec.FormatAmount(big.NewInt(order.GetTotal()), order.GetCurrency()),
		zonedTime(order.GetCreateTime()), zonedTime(order.GetFinishTime()), order.GetReason(), order.GetReceipt(),
	}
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

// printCSV prints a row whose cells neither a spreadsheet nor a terminal will obey.
func (c *console) printCSV(cells []string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		cell = formulaStart.ReplaceAllString(cell, "$1'$2")
		safe[i] = escape(strings.ReplaceAll(cell, "\r\n", "\n"), func(r rune) string {
			if r == '\n' { // The cell's quotes keep it inside.
				return "\n"
			}
			return goEscape(r)
		})
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{safe}) // A strings.Builder does not fail.
	c.write(line.String())
}
