package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

func (s *sheet) holdsItem(r row) bool {
	return slices.ContainsFunc(itemFields, func(f field) bool { return s.cell(r, f) != "" })
}

func (d *draft) add(r row, name string, count, unitPrice int64) {
	d.order.Items = append(d.order.Items, &ordersv1.Item{Sku: name, Quantity: count, UnitPrice: unitPrice})
	d.itemRows = append(d.itemRows, r.number)
}

// addItem adds a row's item, if it has one.
func (d *draft) addItem(r row) *cellError {
	if !d.holdsItem(r) {
		return nil
	}
	count, err := orderspec.ParseCount(d.cell(r, quantity), d.styles[d.index[quantity]].mark.value)
	if err != nil {
		return d.badCell(r, quantity, err)
	}
	name := cmp.Or(d.cell(r, sku), d.cell(r, fallbackSKU))
	unit, badPrice := d.amount(r, price)
	line, badLine := d.amount(r, lineTotal)
	switch bad := cmp.Or(badPrice, badLine); {
	case bad != nil:
		return bad
	case !d.has(lineTotal) || count <= 0: // The server's checks refuse such a count.
		d.add(r, name, count, unit)
	case d.has(price) && (line/count != unit || line%count != 0):
		return d.badCell(r, lineTotal, errors.New("is not the price times the quantity; name the column that does not count in --ignore"))
	default:
		// If the line does not divide evenly, some of its units make up the rest, with one minor unit each.
		rest := max(line%count, -(line % count))
		if d.add(r, name, count-rest, line/count); rest > 0 {
			d.add(r, name, rest, line/count+int64(cmp.Compare(line, 0)))
		}
	}
	return nil
}

// addCharges makes items of the order's shipping, discount and tax, and checks its total.
func (d *draft) addCharges() *cellError {
	totals, bad := d.amountsOf(total)
	if bad != nil {
		return bad
	}
	for _, t := range totals {
		if err := d.agree(t.row, total, strconv.FormatInt(t.amount, 10)); err != nil {
			return d.badCell(t.row, total, err)
		}
	}
	addsUp := func() bool {
		return totals != nil && orderspec.Total(d.order.GetItems()).Cmp(big.NewInt(totals[0].amount)) == 0
	}
	for _, f := range charges {
		if f == tax && addsUp() { // The prices include it.
			break
		}
		if bad := d.addCharge(f, totals != nil); bad != nil {
			return bad
		}
	}
	if totals != nil && !addsUp() {
		sum := orderspec.FormatAmount(orderspec.Total(d.order.GetItems()), strings.ToUpper(d.order.GetCurrency()))
		return d.badCell(totals[0].row, total, fmt.Errorf("disagrees with the items, which add up to %s; "+
			"map what is missing, such as shipping, or line_total if the prices are for whole lines", sum))
	}
	return nil
}

// addCharge takes a charge that could be read in two ways only if a total will show up the wrong one.
func (d *draft) addCharge(f field, hasTotal bool) *cellError {
	parts, bad := d.amountsOf(f)
	if bad != nil {
		return bad
	}
	// Some shops give each row its share of a charge, and others repeat the whole on every row.
	if len(parts) > 1 && parts[0].amount != 0 && !slices.ContainsFunc(parts, func(p rowAmount) bool { return p.amount != parts[0].amount }) {
		if !hasTotal {
			return d.badCell(parts[1].row, f, errors.New("is repeated, and may count once or for each row; keep it on one row, or map a total"))
		}
		parts = parts[:1]
	}
	for _, p := range parts {
		switch {
		case p.amount == 0:
		case f != shipping && !hasTotal && d.Column[f] == "":
			return d.badCell(p.row, f, fmt.Errorf("may be a rate or a part of the prices, and the order has no total to tell; "+
				"if it is money that comes on top of them or off them, add --column %s", text.ShellWord(string(f)+"="+d.names[d.index[f]])))
		case f == discount: // Shops write it with either sign.
			d.add(p.row, string(f), 1, min(p.amount, -p.amount))
		default:
			d.add(p.row, string(f), 1, p.amount)
		}
	}
	return nil
}

type rowAmount struct {
	row    row
	amount int64
}

// amountsOf leaves out the rows whose cell is empty.
func (d *draft) amountsOf(f field) (amounts []rowAmount, _ *cellError) {
	for _, r := range d.rows {
		if d.cell(r, f) != "" {
			amount, bad := d.amount(r, f)
			if bad != nil {
				return nil, bad
			}
			amounts = append(amounts, rowAmount{r, amount})
		}
	}
	return amounts, nil
}

// amount returns 0 for a column that the file lacks.
func (d *draft) amount(r row, f field) (int64, *cellError) {
	column, has := d.index[f]
	if !has {
		return 0, nil
	}
	cell, next, style, code := d.cell(r, f), r.at(column+1), d.styles[column], strings.ToUpper(d.order.GetCurrency())
	if code == "" && strings.Trim(cell, "0.,") != "" {
		return 0, &cellError{r.number, currency, errors.New("is empty on every row of an order with prices; fill it in, or give --currency")}
	}
	// With three decimals every amount could be read in two ways, so the delimiter counts too:
	// spreadsheets separate by semicolons where the comma is taken.
	mark := style.mark
	if usual := map[rune]rune{',': '.', ';': ','}[d.delimiter]; orderspec.MinorDigits(code) == 3 && strings.ContainsRune(cell, usual) {
		mark.add(usual)
	}
	amount, err := orderspec.ParsePrice(cell, code, mark.value)
	if err != nil {
		return 0, d.badCell(r, f, err)
	}
	if style.looksSplit(cell, next) && strings.Contains(r.text, cell+","+next) {
		return 0, d.badCell(r, f, fmt.Errorf("lacks the decimals that others have, and a comma may have cut %q off it; write its decimals, with a point", next))
	}
	return amount, nil
}
