package ctl

import (
	"bufio"
	"cmp"
	"context"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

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
	lines := bufio.NewWriterSize(a.stdout, 64<<10)
	a.stdout = lines
	err := c.export(ctx, a)
	a.writeErr = cmp.Or(a.writeErr, lines.Flush())
	return cmp.Or(err, a.writeErr)
}

func (c *exportCommand) export(ctx context.Context, a app) error {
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
	return protojson.MarshalOptions{EmitDefaultValues: true, AllowPartial: true}.Marshal(sparse{order.ProtoReflect()})
}

// sparse is an order that claims to have all its later fields. So protojson
// writes no default for them, and finds only those that really are set. It needs AllowPartial,
// since the check for required fields takes only the order itself.
type sparse struct{ protoreflect.Message }

func (s sparse) ProtoReflect() protoreflect.Message { return s }

func (s sparse) Has(field protoreflect.FieldDescriptor) bool {
	return field.Number() > lastFixedField || s.Message.Has(field)
}
