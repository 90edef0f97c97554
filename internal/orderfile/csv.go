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

	"github.com/orderd/orderd/internal/naming"
)

// CSV yields the orders of a file with one row per item, in the order of their first
// rows. It reads the whole file first, because an order's rows may lie apart. An
// error comes before any order, and so does each note on how the file was read.
func CSV(file io.Reader, defaults Defaults, columns Columns, note func(format string, args ...any)) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		s, err := readSheet(file, columns)
		var rows []row
		if err == nil {
			rows, err = s.rows()
			err = cmp.Or(s.check(columns, defaults), err)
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
		for _, g := range s.grouped(rows) {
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
	rows  []row
	doubt *cellError // A row elsewhere may belong to the order too.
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
func (s sheet) grouped(rows []row) (groups []*group) {
	byKey := map[string]*group{}
	var above *group
	for _, r := range rows {
		key := naming.Key(s.numberIn(r))
		g := byKey[key]
		if g == nil || key == "" {
			g = new(group)
			byKey[key], groups = g, append(groups, g)
		}
		g.rows = append(g.rows, r)
		if key != "" {
			above = g
		} else if above != nil && s.mayContinue(above, r) {
			above.doubt = &cellError{r, s.numberField(), errors.New("is empty, so this item may be part of the order above")}
		}
	}
	for _, r := range rows {
		for shift := 1; shift <= s.surplus(r); shift++ {
			if g := byKey[naming.Key(s.numberIn(row{cells: r.cells[shift:]}))]; g != nil && s.index[s.numberField()] > 0 {
				g.doubt = s.checkWidth(r)
			}
		}
	}
	return groups
}

// mayContinue reports whether a row without a number is an item that names no other account than an order's.
func (s sheet) mayContinue(g *group, r row) bool {
	var owner string
	for _, earlier := range g.rows {
		owner = cmp.Or(owner, s.cell(earlier, account))
	}
	return s.cell(r, sku) != "" && cmp.Or(s.cell(r, account), owner) == owner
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
	entry.Place, entry.Problem = fmt.Sprintf("row %d", bad.row.number), bad.err
	if s.has(bad.field) {
		entry.Place += fmt.Sprintf(", column %q", s.names[s.index[bad.field]])
	}
	if number := s.numberIn(g.rows[0]); number != "" {
		entry.Problem = fmt.Errorf("%w (order %.40s is left out)", bad.err, number)
	}
	return entry
}
