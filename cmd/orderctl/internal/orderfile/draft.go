package orderfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/ordermask"
	"github.com/orderd/orderd/internal/orderspec"
)

// A draft is an order that is being put together from its rows.
type draft struct {
	*sheet
	rows     []row
	order    *ordersv1.OrderRequest
	given    map[field]givenValue
	itemRows []int32 // The row of each item.
}

// A givenValue is an order-level cell in the form in which two are compared, with the row that first had it.
type givenValue struct {
	value string
	row   row
}

var footerLabel = regexp.MustCompile(`(?i)^((grand|sub) ?)?totals?:?$`)

// orderOf returns the order that some rows make, or their first problem.
func (s *sheet) orderOf(rows []row) (*ordersv1.OrderRequest, *cellError) {
	d := draft{sheet: s, rows: rows, order: new(ordersv1.OrderRequest), given: map[field]givenValue{}}
	number := s.numberIn(rows[0])
	if footerLabel.MatchString(number) || s.has(quantity) && !slices.ContainsFunc(rows, s.holdsItem) {
		return nil, &cellError{row: rows[0].number, err: errors.New("is a total or has no item; delete it if it is no order")}
	}
	fields := slices.Sorted(maps.Keys(s.index))
	for _, r := range rows {
		for _, f := range fields {
			if err := d.take(r, f); err != nil {
				return nil, s.badCell(r, f, err)
			}
		}
	}
	d.order.OrderId, d.order.OrderNumber = orderspec.NumberFields(number)
	_, namesPriority := d.given[priority]
	s.fillIn(d.order, namesPriority)
	// The amounts come second, since any row may give their currency.
	for _, r := range rows {
		if bad := d.addItem(r); bad != nil {
			return nil, bad
		}
	}
	d.dropSummary()
	if bad := d.addCharges(); bad != nil {
		return nil, bad
	}
	if bad := d.checkOutstanding(); bad != nil {
		return nil, bad
	}
	if err := orderspec.Check(d.order); err != nil {
		return nil, d.locate(err)
	}
	return d.order, nil
}

// take checks a cell, and puts it into the order if it is about the order as a whole and no amount.
func (d *draft) take(r row, f field) (err error) {
	value := d.cell(r, f)
	if value == "" || f == orderNumber || f == orderID || f == fallbackSKU && d.cell(r, sku) != "" {
		return nil
	}
	if err := checkIntact(f, d.written(r, f)); err != nil || slices.Contains(itemFields, f) || f.isAmount() {
		return err
	}
	switch f {
	case account:
		d.order.Account = value
	case customer:
		d.order.Customer = value
	case currency:
		value = strings.ToUpper(value)
		d.order.Currency = value
	case priority:
		err = (*level)(&d.order.Priority).UnmarshalText([]byte(value))
		value = d.order.GetPriority().String()
	case startTime, expireTime:
		var at time.Time
		at, _, err = parseTime(value, d.styles[d.index[f]].dateLayout.value)
		value = at.UTC().Format(time.RFC3339Nano)
		if f == startTime {
			d.order.StartTime = timestamppb.New(at)
		} else {
			d.order.ExpireTime = timestamppb.New(at)
		}
	default:
		err = d.setKey(string(f), value)
	}
	if err != nil {
		return err
	}
	return d.agree(r, f, value)
}

func (d *draft) setKey(path, value string) error {
	key, isMetadata := strings.CutPrefix(path, metadataPrefix)
	if !isMetadata {
		return ordermask.SetInPayload(d.order, path, structpb.NewStringValue(value))
	}
	if d.order.Metadata == nil {
		d.order.Metadata = map[string]string{}
	}
	d.order.Metadata[key] = value
	return nil
}

// agree refuses a value about the whole order if an earlier row has another.
func (d *draft) agree(r row, f field, value string) error {
	if first, given := d.given[f]; !given {
		d.given[f] = givenValue{value, r}
	} else if first.value != value {
		return fmt.Errorf("disagrees with %.40q in row %d", d.cell(first.row, f), first.row.number)
	}
	return nil
}

// locate finds the cell that one of the server's refusals is about.
func (d *draft) locate(refusal error) *cellError {
	bad := &cellError{d.rows[0].number, field(fault.FieldOf(refusal)), errors.New(status.Convert(refusal).Message())}
	var item int
	if _, err := fmt.Sscanf(string(bad.field), "items[%d].%s", &item, &bad.field); err == nil {
		bad.row, bad.err = d.itemRows[item], errors.New(strings.TrimPrefix(bad.err.Error(), fmt.Sprintf("items[%d].", item)))
		if bad.field == sku && d.order.GetItems()[item].GetSku() == "" {
			bad.err = errors.New("is empty; fill it in, or add --column fallback_sku=HEADER for a column that names the item")
		}
	} else if given, ok := d.given[bad.field]; ok {
		bad.row = given.row.number
	} else if bad.field == orderNumber || bad.field == orderID {
		bad.field = d.numberField()
	}
	return bad
}
