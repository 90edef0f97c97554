package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// readCSV yields the orders of a file with one row per item, in the order of their first
// rows. It reads the whole file first, because an order's rows may lie apart. An
// error comes before any order, and so does each note.
func readCSV(file io.Reader, size int64, options Options, note func(format string, args ...any), yield func(Entry) bool) error {
	text, err := readText(file, size)
	if err != nil {
		return err
	}
	s, err := findHeader(text, mappingOf(options))
	if err != nil {
		return err
	}
	if err := s.takeSurvey(); err != nil {
		return err
	}
	if err := s.checkDecided(note); err != nil {
		return err
	}
	if len(s.unread) > 0 {
		note("Ignoring these columns: %s.", strings.Join(s.unread, ", "))
	}
	if s.localTimes {
		note("Times without a zone are read as local time, which is now %s.", time.Now().Format("MST (-07:00)"))
	}
	for _, first := range s.firsts {
		if !yield(s.entryAt(first)) {
			break
		}
	}
	return nil
}

// A cellError is a problem with its place. Without a field, it is about the whole row.
type cellError struct {
	row   int32
	field field
	err   error
}

func (s *sheet) placeOf(bad *cellError) string {
	if s.has(bad.field) {
		return fmt.Sprintf("row %d, column %q", bad.row, s.names[s.index[bad.field]])
	}
	return fmt.Sprintf("row %d", bad.row)
}

// mostRows bounds the memory for one order, which the wrong column for its number could give every row.
const mostRows = 10_000

func (s *sheet) entryAt(first int32) Entry {
	var (
		entry = Entry{Place: fmt.Sprintf("row %d", s.links[first].number)}
		rows  []row
		owner string
		bad   *cellError
	)
	for i := first; bad == nil && (rows == nil || i != 0); i = s.links[i].next {
		r, _ := s.rowAt(s.links[i].position) // The survey has read it before.
		rows, owner, bad = append(rows, r), cmp.Or(owner, s.cell(r, account)), cmp.Or(s.checkWidth(r), s.checkNumber(r))
		if entry.Bytes += len(r.text); len(rows) > mostRows {
			bad = &cellError{r.number, s.numberField(), fmt.Errorf("is the same in more than %d rows", mostRows)}
		}
	}
	number := s.numberIn(rows[0])
	if bad == nil {
		entry.Skipped, bad = s.applyFilters(rows)
	}
	if bad == nil && entry.Skipped == "" {
		entry.Order, bad = s.orderAcrossSeams(rows)
		bad = cmp.Or(bad, s.doubtedOrders[keyOf(number)], s.doubtedAccounts[owner])
	}
	if bad != nil {
		entry.Order, entry.Place, entry.Problem = nil, s.placeOf(bad), bad.err
		if number != "" {
			entry.Problem = fmt.Errorf("%w (order %.40s is left out)", bad.err, number)
		}
	}
	return entry
}

// applyFilters says why an order is not wanted, if so. An empty cell counts only if all
// the order's rows have one, as shops fill in a status on the first row alone.
func (s *sheet) applyFilters(rows []row) (skipped string, mixed *cellError) {
	for column, name := range s.names {
		f, filtered := s.filtered[column]
		if !filtered {
			continue
		}
		filled := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.at(column) == "" })
		unwanted := slices.DeleteFunc(slices.Clone(filled), func(r row) bool { return f.wants(unwrapped(r.at(column))) })
		switch {
		case len(filled) == 0 && f.wants(""):
		case len(unwanted) == len(filled):
			return fmt.Sprintf("%q is not among %q", name, f.values), nil
		case len(unwanted) > 0:
			mixed = &cellError{row: unwanted[0].number, err: fmt.Errorf("%q is %.40q, so only a part of the order is wanted", name, unwanted[0].at(column))}
		}
	}
	return "", mixed
}

// orderAcrossSeams takes an order once if joined files each have it. If they differ, there
// is no telling an order that has changed from one that a page break has cut in two.
func (s *sheet) orderAcrossSeams(rows []row) (order *ordersv1.OrderRequest, _ *cellError) {
	for start := rows[0].number; len(rows) > 0; {
		n := len(rows)
		if next, _ := slices.BinarySearch(s.seams, rows[0].offset); next < len(s.seams) {
			n, _ = slices.BinarySearchFunc(rows, s.seams[next], func(r row, seam int32) int { return cmp.Compare(r.offset, seam) })
		}
		part, bad := s.orderOf(rows[:n])
		if order != nil && !proto.Equal(order, part) {
			return nil, &cellError{row: rows[0].number, err: fmt.Errorf("the order is also in row %d, above a repeated header, and differs there; "+
				"delete the outdated rows, or that header if all the rows are one order", start)}
		} else if bad != nil {
			return nil, bad
		}
		order, rows = part, rows[n:]
	}
	return order, nil
}

func (s *sheet) numberField() field {
	if s.has(orderNumber) {
		return orderNumber
	}
	return orderID
}

func (s *sheet) numberIn(r row) string { return cmp.Or(s.cell(r, orderNumber), s.cell(r, orderID)) }

// checkNumber refuses a row that does not say which order it is part of.
func (s *sheet) checkNumber(r row) *cellError {
	if s.numberIn(r) == "" {
		return s.badCell(r, s.numberField(), nil)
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

func (s *sheet) checkWidth(r row) *cellError {
	switch surplus := s.surplus(r); {
	case surplus > 0:
		return &cellError{row: r.number, err: fmt.Errorf("has more cells than the header has names; put a cell that holds a %q in quotes", s.delimiter)}
	case surplus < 0:
		return &cellError{row: r.number, err: errors.New("has fewer cells than the header has names, so it may be cut off; delete it if it is a footer")}
	}
	return nil
}

func (s *sheet) badCell(r row, f field, err error) *cellError {
	if s.cell(r, f) == "" {
		return &cellError{r.number, f, errors.New("is empty")}
	}
	return &cellError{r.number, f, fmt.Errorf("%.40q %w", s.cell(r, f), err)}
}
