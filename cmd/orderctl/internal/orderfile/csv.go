package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/orderd/orderd/internal/orderspec"
)

// CSV yields the orders of a file with one row per item, in the order of their first
// rows. It reads the whole file first, because an order's rows may lie apart. An
// error comes before any order, and so does each note on how the file was read.
func CSV(file io.Reader, defaults Defaults, columns Columns, note func(format string, args ...any)) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		s, err := readSheet(file, columns, defaults)
		var rows []row
		var groups []*group
		if err == nil {
			rows, err = s.rows(columns, defaults)
		}
		if err == nil {
			groups, err = s.grouped(rows)
		}
		if err != nil {
			yield(Entry{}, err)
			return
		}
		if len(s.ignored) > 0 {
			note("Ignoring these columns: %s.", strings.Join(s.ignored, ", "))
		}
		if slices.ContainsFunc(rows, s.hasLocalTime) {
			note("Times without a zone are read as local time, which is now %s.", time.Now().Format("MST (-07:00)"))
		}
		for _, g := range groups {
			if !yield(s.entryOf(g, defaults), nil) {
				return
			}
		}
	}
}

func (s sheet) hasLocalTime(r row) bool {
	return slices.ContainsFunc([]field{startTime, expireTime}, func(f field) bool {
		_, zoned, err := parseTime(s.cell(r, f))
		return err == nil && !zoned
	})
}

// A group is the rows of one order.
type group struct {
	rows    []row
	account string     // The first that its rows name.
	doubt   *cellError // A row elsewhere may belong to the order too.
}

// A cellError is a problem with its place. Without a field, it is about the whole row.
type cellError struct {
	row   row
	field field
	err   error
}

func (s sheet) numberField() field {
	if s.has(orderNumber) {
		return orderNumber
	}
	return orderID
}

func (s sheet) numberIn(r row) string { return cmp.Or(s.cell(r, orderNumber), s.cell(r, orderID)) }

// grouped sorts rows into orders. Where it is not sure whose a row is, it casts doubt on
// each order that the row may be part of, so that none is sent with an item missing.
func (s sheet) grouped(rows []row) (groups []*group, _ error) {
	strays, err := s.strayItems(rows)
	if err != nil {
		return nil, err
	}
	byKey := map[string]*group{}
	for _, r := range rows {
		key := orderspec.KeyOfNumber(s.numberIn(r))
		g := byKey[key]
		if g == nil || key == "" {
			g = new(group)
			byKey[key], groups = g, append(groups, g)
		}
		g.rows, g.account = append(g.rows, r), cmp.Or(g.account, s.cell(r, account))
	}
	for _, g := range groups {
		g.doubt = strays[g.account]
	}
	for _, r := range rows {
		for shift := 1; shift <= s.surplus(r); shift++ {
			if g := byKey[orderspec.KeyOfNumber(s.numberIn(row{cells: r.cells[shift:]}))]; g != nil && s.index[s.numberField()] > 0 {
				g.doubt = s.checkWidth(r)
			}
		}
	}
	return groups, nil
}

// strayItems finds the items without a usable order number, by the account of the orders
// that they may be part of. A file may be sorted in any way, so a row's place tells
// nothing. If such an item names no account either, no order of the file is safe to send.
func (s sheet) strayItems(rows []row) (map[string]*cellError, error) {
	strays := map[string]*cellError{}
	for _, r := range rows {
		bad := s.checkNumber(r)
		if bad == nil || !s.holdsItem(r) {
			continue
		}
		owner := s.cell(r, account)
		if owner == "" || checkIntact(account, s.written(r, account)) != nil {
			return nil, fmt.Errorf("%s: %w. The row's item may be part of any order; correct the row, or delete it if it is a total", s.placeOf(bad), bad.err)
		}
		bad.err = fmt.Errorf("%w. The row's item may be part of any order of its account", bad.err)
		strays[owner], strays[""] = bad, bad // An order that names no account may be of this one.
	}
	return strays, nil
}

func (s sheet) holdsItem(r row) bool {
	return s.cell(r, sku)+s.cell(r, quantity)+s.cell(r, price) != ""
}

// checkNumber refuses a row that does not say which order it is part of.
func (s sheet) checkNumber(r row) *cellError {
	if s.numberIn(r) == "" {
		return &cellError{r, s.numberField(), errors.New("is empty")}
	}
	for _, f := range []field{orderNumber, orderID} {
		if err := checkIntact(f, s.written(r, f)); err != nil {
			return s.badCell(r, f, err)
		}
	}
	key := orderspec.KeyOfNumber(s.numberIn(r))
	if key == "0" { // A formula gives this for an empty cell.
		return s.badCell(r, s.numberField(), errors.New("is zero, which is no order's number"))
	}
	if id := s.cell(r, orderID); id != "" && orderspec.KeyOfNumber(id) != key {
		return s.badCell(r, orderID, errors.New("names another order than order_number; choose one with --column order_number=HEADER"))
	}
	return nil
}

func (s sheet) placeOf(bad *cellError) string {
	if s.has(bad.field) {
		return fmt.Sprintf("row %d, column %q", bad.row.number, s.names[s.index[bad.field]])
	}
	return fmt.Sprintf("row %d", bad.row.number)
}

func (s sheet) checkWidth(r row) *cellError {
	if s.surplus(r) == 0 {
		return nil
	}
	return &cellError{row: r, err: fmt.Errorf("has more cells than the header has names; put a cell that holds a %q in quotes", s.delimiter)}
}

func (s sheet) entryOf(g *group, defaults Defaults) Entry {
	entry := Entry{Place: fmt.Sprintf("row %d", g.rows[0].number)}
	for _, r := range g.rows {
		entry.Bytes += r.bytes
	}
	order, bad := s.orderOf(g.rows, defaults)
	if bad = cmp.Or(bad, g.doubt); bad == nil {
		entry.Order = order
		return entry
	}
	entry.Place, entry.Problem = s.placeOf(bad), bad.err
	if number := s.numberIn(g.rows[0]); number != "" {
		entry.Problem = fmt.Errorf("%w (order %.40s is left out)", bad.err, number)
	}
	return entry
}
