package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// FinanceHeading begins the header of a CSV export. Such a file has no items, so it is never read.
var FinanceHeading = []string{"order_number", "account", "status", "currency", "total", "created", "finished", "reason", "receipt"}

// A mapping is the options of the user laid over those of a shop.
type mapping struct {
	Options
	columns columns
	fields  map[string][]field // By folded header, as are the next two.
	filters map[string]filter
	ignored map[string]bool
}

func mappingOf(user Options) mapping {
	m := mapping{user, columns{}, map[string][]field{}, map[string]filter{}, map[string]bool{}}
	for _, layer := range []Options{shops[user.From], user} {
		for _, name := range layer.Ignore {
			m.ignored[folded(name)] = true
			delete(m.filters, folded(name))
			maps.DeleteFunc(m.columns, func(_ field, mapped string) bool { return folded(mapped) == folded(name) })
		}
		maps.Copy(m.columns, layer.Column)
		for _, f := range layer.Only {
			m.filters[folded(f.header)] = f
		}
	}
	for f, name := range m.columns {
		if name == "" {
			m.ignored[folded(string(f))] = true
		} else {
			m.fields[folded(name)] = append(m.fields[folded(name)], f)
		}
	}
	return m
}

// fieldsUnder returns what the column with this name holds.
func (m mapping) fieldsUnder(name string) []field {
	if fields, mapped := m.fields[folded(name)]; mapped || m.ignored[folded(name)] {
		return fields
	}
	own := fieldNamed(name)
	// A column that is chosen for either name of the order's number stands for both.
	if own == "" || m.columns[own] != "" || (own == orderNumber || own == orderID) && m.columns[orderNumber]+m.columns[orderID] != "" {
		return nil
	}
	return []field{own}
}

// mayNameNumber rules out most rows as headers, far faster than reading them as one.
func (m mapping) mayNameNumber(line string) bool {
	line = folded(strings.ReplaceAll(line, `""`, `"`))
	return slices.ContainsFunc([]field{orderNumber, orderID}, func(f field) bool {
		return strings.Contains(line, folded(cmp.Or(m.columns[f], string(f))))
	})
}

// A header is a row, read as the names of the columns.
type header struct {
	*mapping
	names    []string // Up to the last that is not empty.
	width    int      // With the empty ones after it.
	index    map[field]int
	charges  []field        // Those that have a column, in the sequence in which they are added.
	repeated field          // Two columns hold it.
	filtered map[int]filter // By column.
	unread   []string
}

func (m *mapping) headerOf(names []string) header {
	h := header{mapping: m, width: len(names), index: map[field]int{}, filtered: map[int]filter{}}
	for i, name := range names {
		if name == "" {
			continue
		}
		h.names = names[:i+1]
		fields := m.fieldsUnder(name)
		for _, f := range fields {
			if h.has(f) {
				h.repeated = f
			}
			h.index[f] = i
		}
		if f, filtered := m.filters[folded(name)]; filtered {
			h.filtered[i] = f
		} else if len(fields) == 0 {
			h.unread = append(h.unread, name)
		}
	}
	for _, kind := range charges {
		for _, f := range slices.Sorted(maps.Keys(h.index)) {
			if f.kind() == kind {
				h.charges = append(h.charges, f)
			}
		}
	}
	return h
}

// has reports whether there is a column for any of the fields.
func (h header) has(fields ...field) bool {
	return slices.ContainsFunc(fields, func(f field) bool {
		_, has := h.index[f]
		return has
	})
}

// isHeader tells a header from a title or an order. One that names the order number and
// another field counts even if it is faulty, or its orders would be skipped as a title.
func (h header) isHeader() bool {
	return h.has(orderNumber, orderID) && (len(h.index) > 1 || h.check() == nil)
}

func (h header) equal(other header) bool {
	return maps.Equal(h.index, other.index) && slices.EqualFunc(h.names, other.names, func(a, b string) bool { return folded(a) == folded(b) })
}

// check refuses a header under which orders would go out without a part of what the file says.
func (h header) check() error {
	if len(h.names) >= len(FinanceHeading) && slices.Equal(h.names[:len(FinanceHeading)], FinanceHeading) {
		return errors.New("this was written by export --csv, which leaves out the items; export the orders without --csv to import them")
	}
	if h.repeated != "" {
		return fmt.Errorf("two columns hold %s; rename one of them", h.repeated)
	}
	named := slices.Concat(slices.Sorted(maps.Values(h.Column)), h.Ignore)
	for _, f := range h.Only {
		named = append(named, f.header)
	}
	for _, wanted := range named {
		if wanted != "" && !slices.ContainsFunc(h.names, func(name string) bool { return folded(name) == folded(wanted) }) {
			return fmt.Errorf("there is no column %q among %.40q", wanted, h.names)
		}
	}
	const noItems = "there are items but no column %s; name one with --column %[1]s=HEADER"
	_, priceless := h.Column[price]
	switch {
	case !h.has(orderNumber, orderID):
		return errNoHeader
	case !h.has(account) && h.Account == "":
		return errors.New("there is no column account; name one with --column account=HEADER, or give --account")
	case h.has(amountFields...) && !h.has(currency) && h.Currency == "":
		return errors.New("there are prices but no column currency; name one with --column currency=HEADER, or give --currency")
	case h.has(itemFields...) && !h.has(sku, fallbackSKU):
		return fmt.Errorf(noItems, sku)
	case h.has(itemFields...) && !h.has(quantity):
		return fmt.Errorf(noItems, quantity)
	case !h.has(price, lineTotal) && !priceless && len(h.unread) > 0:
		// Orders without items or prices are valid, but any column that is ignored may hold them.
		return fmt.Errorf("there is no column price, so every order would be free, and %.40q would be ignored; name the items' columns "+
			"as in --column price=HEADER or --column line_total=HEADER, or give --column price= if there are no prices", h.unread)
	}
	return nil
}

var errNoHeader = errors.New("no header with a column order_number or order_id was found; name another with --column order_number=HEADER, or give --from")
