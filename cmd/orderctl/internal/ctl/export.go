package ctl

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

type exportCommand struct {
	orderFilter
	CSV    bool             `help:"Write CSV for a spreadsheet, one row per order. It has no items, so it cannot be imported."`
	Column []metadataColumn `sep:"none" placeholder:"metadata.KEY" help:"Add a column to the CSV. Repeatable."`
}

func (c *exportCommand) Run(ctx context.Context, a app) error {
	if c.CSV && a.json {
		return &failure{exit: exitUsage, message: "give --csv or --json, not both"}
	} else if c.CSV {
		a.write("\ufeff") // Without this mark, Excel reads the file in the system's code page.
		a.printCSV(financeHeading(c.Column))
	} else if len(c.Column) > 0 {
		return &failure{exit: exitUsage, message: "--column is for CSV; add --csv"}
	}
	for order, err := range a.allOrders(ctx, c.request(largestPage)) {
		if err != nil {
			a.note("The export is incomplete.")
			return err
		}
		if c.CSV {
			a.printCSV(financeRow(order, c.Column))
		} else {
			a.printJSON(exportLine(order))
		}
		if a.writeErr != nil {
			return a.writeErr
		}
	}
	return nil
}

// lastFixedField is the number of the last field that every line of an export has.
const lastFixedField = 15

// exportLine writes the later fields only if the order uses them. It leaves out an
// orderNumber that only repeats the orderId, so that a script may change the id,
// and what concerns only the work in hand. It clears those fields in the order.
func exportLine(order *ordersv1.OrderDetails) ([]byte, error) {
	_, order.OrderNumber = orderspec.NumberFields(order.GetOrderNumber())
	order.WaitingFor, order.WorkId, order.UndoesWorkId, order.Backend, order.Progress = activev1.Wait_WAIT_UNSPECIFIED, "", "", "", ""
	whole, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(order)
	if err != nil {
		return nil, err
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal(whole, &values); err != nil {
		return nil, err
	}
	var line []byte
	fields := order.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if value, ok := values[field.JSONName()]; ok && (field.Number() <= lastFixedField || order.ProtoReflect().Has(field)) {
			line = fmt.Appendf(line, ",%q:%s", field.JSONName(), value)
		}
	}
	return fmt.Appendf(nil, "{%s}", line[1:]), nil
}
