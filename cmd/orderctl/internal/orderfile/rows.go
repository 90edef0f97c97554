package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

// A draft is an order that is being put together from its rows.
type draft struct {
	sheet
	order    *ordersv1.OrderRequest
	givenIn  map[field]givenValue
	itemRows []row
}

// A givenValue is an order-level cell in the form in which two are compared, with the row that first had it.
type givenValue struct {
	value string
	row   row
}

// orderOf returns the order that some rows make, or their first problem.
func (s sheet) orderOf(rows []row, defaults Defaults) (*ordersv1.OrderRequest, *cellError) {
	d := draft{sheet: s, order: new(ordersv1.OrderRequest), givenIn: map[field]givenValue{}}
	fields := slices.Sorted(maps.Keys(s.index))
	for _, r := range rows {
		if bad := cmp.Or(s.checkWidth(r), s.checkNumber(r)); bad != nil {
			return nil, bad
		}
		for _, f := range fields {
			if err := d.take(r, f); err != nil {
				return nil, s.badCell(r, f, err)
			}
		}
	}
	d.order.OrderId, d.order.OrderNumber = orderspec.NumberFields(s.numberIn(rows[0]))
	defaults.fillIn(d.order)
	// The items come second, since any row may give the currency of their prices.
	for _, r := range rows {
		if bad := d.addItem(r); bad != nil {
			return nil, bad
		}
	}
	// With a default account, a footer such as "Total" would otherwise be a valid order.
	if s.has(sku) && len(d.itemRows) == 0 && len(d.givenIn) == 0 {
		return nil, &cellError{rows[0], sku, errors.New("is empty, and the row holds no more than a number; delete it if it is no order")}
	}
	if err := orderspec.Check(d.order); err != nil {
		return nil, d.locate(err, rows[0])
	}
	return d.order, nil
}

func (s sheet) badCell(r row, f field, err error) *cellError {
	if s.cell(r, f) == "" {
		return &cellError{r, f, errors.New("is empty")}
	}
	return &cellError{r, f, fmt.Errorf("%.40q %w", s.cell(r, f), err)}
}

// take checks a cell, and puts it into the order if it is about the order as a whole.
func (d *draft) take(r row, f field) error {
	value := d.cell(r, f)
	if err := checkIntact(f, d.written(r, f)); err != nil || value == "" {
		return err
	}
	switch f {
	case sku, quantity, price, orderNumber, orderID:
		return nil
	case account:
		d.order.Account = value
	case currency:
		value = strings.ToUpper(value)
		d.order.Currency = value
	case startTime, expireTime:
		at, _, err := parseTime(value)
		if err != nil {
			return err
		}
		if value = at.UTC().Format(time.RFC3339Nano); f == startTime {
			d.order.StartTime = timestamppb.New(at)
		} else {
			d.order.ExpireTime = timestamppb.New(at)
		}
	default:
		if d.order.Metadata == nil {
			d.order.Metadata = map[string]string{}
		}
		d.order.Metadata[strings.TrimPrefix(string(f), metadataPrefix)] = value
	}
	if first, given := d.givenIn[f]; !given {
		d.givenIn[f] = givenValue{value, r}
	} else if first.value != value {
		return fmt.Errorf("disagrees with %.40q in row %d", d.cell(first.row, f), first.row.number)
	}
	return nil
}

// addItem adds a row's item, if it has one.
func (d *draft) addItem(r row) *cellError {
	if !d.holdsItem(r) {
		return nil
	}
	item := &ordersv1.Item{Sku: d.cell(r, sku)}
	var err error
	if item.Quantity, err = orderspec.ParseCount(d.cell(r, quantity)); err != nil {
		return d.badCell(r, quantity, err)
	}
	if d.has(price) {
		code := strings.ToUpper(d.order.GetCurrency())
		if code == "" && strings.Trim(d.cell(r, price), "0.,") != "" {
			return &cellError{r, currency, errors.New("is empty on every row of an order with prices; fill it in, or give --currency")}
		}
		if item.UnitPrice, err = orderspec.ParsePrice(d.cell(r, price), code, d.decimalMark()); err != nil {
			return d.badCell(r, price, err)
		}
	}
	d.order.Items, d.itemRows = append(d.order.Items, item), append(d.itemRows, r)
	return nil
}

// locate finds the cell that one of the server's refusals is about.
func (d *draft) locate(refusal error, first row) *cellError {
	bad := &cellError{first, field(fault.FieldOf(refusal)), errors.New(status.Convert(refusal).Message())}
	var item int
	if _, err := fmt.Sscanf(string(bad.field), "items[%d].%s", &item, &bad.field); err == nil {
		bad.row, bad.err = d.itemRows[item], errors.New(strings.TrimPrefix(bad.err.Error(), fmt.Sprintf("items[%d].", item)))
	} else if given, ok := d.givenIn[bad.field]; ok {
		bad.row = given.row
	} else if bad.field == orderNumber || bad.field == orderID {
		bad.field = d.numberField()
	}
	return bad
}
