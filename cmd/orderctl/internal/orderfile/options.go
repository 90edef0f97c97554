package orderfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// Options say how to read a file. They are flags of orderctl import.
type Options struct {
	CSV      bool     `help:"Read CSV, one row per item. A name that ends in .csv or .tsv implies it, as does a .txt that is not JSON."`
	Encoding codePage `placeholder:"NAME" help:"The file's code page, such as windows-1252, if it is not in UTF-8."`
	From     shop     `placeholder:"shopify" help:"Take the open orders of this shop's CSV export. The next three flags adjust it."`
	Column   columns  `placeholder:"FIELD=HEADER" help:"Read a field from the CSV column with this header, as in sku='Lineitem sku'. Repeatable."`
	Only     filters  `placeholder:"HEADER=VALUE,…" help:"Take only the orders with one of these values in this CSV column. Repeatable."`
	Ignore   []string `placeholder:"HEADER" help:"Do not read these CSV columns."`
	Account  string   `help:"The account of the orders that name none."`
	Currency string   `placeholder:"CODE" help:"The currency of the orders that name none."`
	Priority level    `default:"low" help:"The priority of the orders that name none: low, normal or high."`
}

func (o Options) fillIn(order *ordersv1.OrderRequest, namesPriority bool) {
	order.Account, order.Currency = cmp.Or(order.GetAccount(), o.Account), cmp.Or(order.GetCurrency(), o.Currency)
	if !namesPriority {
		order.Priority = ordersv1.Priority(o.Priority)
	}
}

// A codePage is an encoding by its name.
type codePage struct{ charset encoding.Encoding }

func (c *codePage) UnmarshalText(name []byte) error {
	web, _ := htmlindex.Get(string(name))
	registered, _ := ianaindex.IANA.Encoding(string(name)) // Only this list has the code pages of DOS.
	if c.charset = cmp.Or(web, registered); c.charset == nil {
		return fmt.Errorf("%q is not a known encoding, such as windows-1252, cp850 or shift_jis", name)
	}
	return nil
}

// A level is a priority as people write it.
type level ordersv1.Priority

func (l *level) UnmarshalText(text []byte) error {
	name := strings.TrimPrefix(strings.ToUpper(string(text)), "PRIORITY_")
	value, known := ordersv1.Priority_value["PRIORITY_"+name]
	if !known && name != "NORMAL" {
		return errors.New("must be low, normal or high")
	}
	*l = level(value)
	return nil
}

// columns gives the header of each field that does not go by its own name. An empty
// header says that the file has no such column.
type columns map[field]string

// UnmarshalText adds a FIELD=HEADER. Only a charge may be given again, with another header.
func (c *columns) UnmarshalText(text []byte) error {
	name, header, paired := strings.Cut(string(text), "=")
	f := fieldNamed(strings.TrimSpace(name))
	if !paired || f == "" {
		return fmt.Errorf("%q is not FIELD=HEADER, where FIELD is metadata.KEY, payload.KEY or one of %s", text, plainFields)
	}
	for slices.Contains(charges, f.kind()) && (*c)[f] != "" && folded((*c)[f]) != folded(header) {
		f += further
	}
	if _, taken := (*c)[f]; taken {
		return fmt.Errorf("the field %s is given twice", f.kind())
	}
	if *c == nil {
		*c = columns{}
	}
	(*c)[f] = strings.TrimSpace(header)
	return nil
}

// A filter wants the orders that have one of its values under a header.
type filter struct {
	header string
	values []string
}

func (f filter) wants(cell string) bool {
	return slices.ContainsFunc(f.values, func(value string) bool { return strings.EqualFold(value, cell) })
}

type filters []filter

// UnmarshalText adds a HEADER=VALUE,VALUE.
func (fs *filters) UnmarshalText(text []byte) error {
	header, values, paired := strings.Cut(string(text), "=")
	if !paired || folded(header) == "" {
		return fmt.Errorf("%q is not HEADER=VALUE,…", text)
	}
	if slices.ContainsFunc(*fs, func(f filter) bool { return folded(f.header) == folded(header) }) {
		return fmt.Errorf("the column %q is given twice; list its values with commas between them", header)
	}
	*fs = append(*fs, filter{strings.TrimSpace(header), trimmed(strings.Split(values, ","))})
	return nil
}
