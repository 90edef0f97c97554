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

// dropSummary removes what eBay puts above an order's items: a row without a SKU, with the total, and with their sum as its price.
func (d *draft) dropSummary() {
	items := d.order.GetItems()
	if len(items) > 1 && items[0].GetSku() == "" && d.cell(d.rows[0], total) != "" && orderspec.Total(items[1:]).Cmp(big.NewInt(items[0].GetUnitPrice())) == 0 {
		d.order.Items, d.itemRows = items[1:], d.itemRows[1:]
	}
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
	if totals == nil {
		return d.addChargesAs(0, nil)
	}
	// Some shops give each row its share of a charge, and others repeat the whole on every
	// row. Equal shares look the same, so the total must pick from the ways to read them.
	want, goods := big.NewInt(totals[0].amount), len(d.order.GetItems())
	var usualSum *big.Int
	for perRow := range 1 << len(d.charges) {
		d.order.Items, d.itemRows = d.order.GetItems()[:goods], d.itemRows[:goods]
		if bad := d.addChargesAs(perRow, want); bad != nil || d.sum().Cmp(want) == 0 {
			return bad
		}
		usualSum = cmp.Or(usualSum, d.sum())
	}
	return d.badCell(totals[0].row, total, fmt.Errorf("disagrees with the items, which add up to %s; map what is missing, such as shipping, "+
		"or line_total if the prices are for whole lines", orderspec.FormatAmount(usualSum, strings.ToUpper(d.order.GetCurrency()))))
}

func (d *draft) sum() *big.Int { return orderspec.Total(d.order.GetItems()) }

// addChargesAs counts a repeated amount once, unless perRow has the bit of its column. The total may be nil.
func (d *draft) addChargesAs(perRow int, total *big.Int) *cellError {
	for i, f := range d.charges {
		if f == tax && total != nil && d.sum().Cmp(total) == 0 { // The prices include it.
			break
		}
		if bad := d.addCharge(f, total != nil, perRow>>i&1 == 1); bad != nil {
			return bad
		}
	}
	return nil
}

// addCharge takes a charge that could be read in two ways only if a total will show up the wrong one.
func (d *draft) addCharge(f field, hasTotal, perRow bool) *cellError {
	parts, bad := d.amountsOf(f)
	if bad != nil {
		return bad
	}
	if !perRow && len(parts) > 1 && parts[0].amount != 0 && !slices.ContainsFunc(parts, func(p rowAmount) bool { return p.amount != parts[0].amount }) {
		if !hasTotal {
			return d.badCell(parts[1].row, f, errors.New("is repeated, and may count once or for each row; put the order's whole amount on one row, or map a total"))
		}
		parts = parts[:1]
	}
	for _, p := range parts {
		switch {
		case p.amount == 0:
		case f.kind() != shipping && !hasTotal && d.Column[f] == "":
			return d.badCell(p.row, f, fmt.Errorf("may be a rate or a part of the prices, and the order has no total to tell; "+
				"if it is money that comes on top of them or off them, add --column %s", text.ShellWord(string(f)+"="+d.names[d.index[f]])))
		case f.kind() == discount: // Shops write it with either sign.
			d.add(p.row, string(discount), 1, min(p.amount, -p.amount))
		default:
			d.add(p.row, string(f.kind()), 1, p.amount)
		}
	}
	return nil
}

// checkOutstanding refuses an order that is neither paid nor unpaid. That is the only sign of
// an item that was removed after the payment, since Shopify keeps it in the rows and the total.
func (d *draft) checkOutstanding() *cellError {
	balances, bad := d.amountsOf(outstanding)
	for _, b := range balances {
		rounding := new(big.Int).Div(d.sum(), big.NewInt(100)) // A payment in another currency leaves a few cents.
		if balance := big.NewInt(b.amount); balance.CmpAbs(rounding) > 0 && balance.Cmp(d.sum()) != 0 {
			return d.badCell(b.row, outstanding, errors.New("is a part of the total, so the order may have been edited, and still list an item that was removed; "+
				"correct its rows, and empty this cell"))
		}
	}
	return bad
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
