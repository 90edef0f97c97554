package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A field is what a column holds: one of the names below, or metadata.KEY.
type field string

const (
	orderNumber field = "order_number"
	orderID     field = "order_id"
	account     field = "account"
	currency    field = "currency"
	sku         field = "sku"
	quantity    field = "quantity"
	price       field = "price"
	startTime   field = "start_time"
	expireTime  field = "expire_time"

	metadataPrefix = "metadata."
)

var plainFields = []field{orderNumber, orderID, account, currency, sku, quantity, price, startTime, expireTime}

// fieldNamed returns the field that a header names, or "". "Order Number" names
// order_number, while a metadata key is kept as it is written.
func fieldNamed(header string) field {
	if n := len(metadataPrefix); len(header) > n && strings.EqualFold(header[:n], metadataPrefix) {
		return field(metadataPrefix + header[n:])
	}
	for _, f := range plainFields {
		if folded(header) == folded(string(f)) {
			return f
		}
	}
	return ""
}

// folded drops what may differ between two spellings of one header.
func folded(header string) string {
	return strings.ToLower(strings.Join(strings.Fields(wordJoiners.Replace(header)), ""))
}

var wordJoiners = strings.NewReplacer("_", "", "-", "")

// Columns gives the header of each field that does not go by its own name. An empty
// header says that the file has no such column.
type Columns map[field]string

// UnmarshalText adds a FIELD=HEADER.
func (c *Columns) UnmarshalText(text []byte) error {
	name, header, paired := strings.Cut(string(text), "=")
	f := fieldNamed(strings.TrimSpace(name))
	if !paired || f == "" {
		return fmt.Errorf("%q is not FIELD=HEADER, where FIELD is metadata.KEY or one of %s", text, plainFields)
	}
	if _, taken := (*c)[f]; taken {
		return fmt.Errorf("the field %s is given twice", f)
	}
	if *c == nil {
		*c = Columns{}
	}
	(*c)[f] = strings.TrimSpace(header)
	return nil
}

// fieldsUnder returns what the column with this header holds.
func (c Columns) fieldsUnder(header string) (fields []field) {
	for f, mapped := range c {
		if mapped != "" && folded(mapped) == folded(header) {
			fields = append(fields, f)
		}
	}
	own := fieldNamed(header)
	_, replaced := c[own]
	if own == orderNumber || own == orderID { // A column that is chosen for either stands for both.
		replaced = replaced || c[orderNumber] != "" || c[orderID] != ""
	}
	if len(fields) == 0 && own != "" && !replaced {
		fields = append(fields, own)
	}
	return fields
}

// A header is a row, read as the names of the columns.
type header struct {
	names    []string
	index    map[field]int
	repeated field // Two columns hold it.
	ignored  []string
}

func (c Columns) headerOf(names []string) header {
	h := header{names: names, index: map[field]int{}}
	for i, name := range names {
		fields := c.fieldsUnder(name)
		for _, f := range fields {
			if h.has(f) {
				h.repeated = f
			}
			h.index[f] = i
		}
		if len(fields) == 0 && name != "" {
			h.ignored = append(h.ignored, name)
		}
	}
	return h
}

func (h header) has(f field) bool {
	_, has := h.index[f]
	return has
}

// isHeader tells a header from a title or an order. One that names the order number and
// another field counts even if it is faulty, or its orders would be skipped as a title.
func (h header) isHeader(columns Columns, defaults Defaults) bool {
	return (h.has(orderNumber) || h.has(orderID)) && len(h.index) > 1 || h.check(columns, defaults) == nil
}

// mayNameNumber rules out most rows as headers, far faster than reading them as one.
func (c Columns) mayNameNumber(line string) bool {
	line = folded(strings.ReplaceAll(line, `""`, `"`))
	return slices.ContainsFunc([]field{orderNumber, orderID}, func(f field) bool {
		return strings.Contains(line, folded(cmp.Or(c[f], string(f))))
	})
}

// check refuses a header under which orders would go out without a part of what the file says.
func (h header) check(columns Columns, defaults Defaults) error {
	if h.repeated != "" {
		return fmt.Errorf("two columns hold %s; rename one of them", h.repeated)
	}
	for _, f := range slices.Sorted(maps.Keys(columns)) {
		if columns[f] != "" && !h.has(f) {
			return fmt.Errorf("there is no column %q for %s among %.40q", columns[f], f, h.names)
		}
	}
	switch {
	case !h.has(orderNumber) && !h.has(orderID):
		return errNoHeader
	case !h.has(account) && defaults.Account == "":
		return errors.New("there is no column account; name one with --column account=HEADER, or give --account")
	case h.has(price) && !h.has(currency) && defaults.Currency == "":
		return errors.New("there are prices but no column currency; name one with --column currency=HEADER, or give --currency")
	}
	for _, f := range []field{sku, quantity} {
		if !h.has(f) && (h.has(sku) || h.has(quantity) || h.has(price)) {
			return fmt.Errorf("there are items but no column %s; name one with --column %[1]s=HEADER", f)
		}
	}
	// Orders without items or prices are valid, but any column that is ignored may hold them.
	if _, declared := columns[price]; !h.has(price) && !declared && len(h.ignored) > 0 {
		return fmt.Errorf("there is no column price, so every order would be free, and %.40q would be ignored; "+
			"name the items' columns as in --column price=HEADER, or give --column price= if there are no prices", h.ignored)
	}
	return nil
}

var errNoHeader = errors.New("no header with a column order_number or order_id was found; name another with --column order_number=HEADER")
