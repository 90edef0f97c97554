package orderfile

import (
	"slices"
	"strings"
)

// A field is what a column holds: one of the names below, metadata.KEY or payload.KEY.
type field string

const (
	orderNumber field = "order_number"
	orderID     field = "order_id"
	account     field = "account"
	customer    field = "customer"
	currency    field = "currency"
	priority    field = "priority"
	startTime   field = "start_time"
	expireTime  field = "expire_time"
	sku         field = "sku"
	fallbackSKU field = "fallback_sku"
	quantity    field = "quantity"
	price       field = "price"
	lineTotal   field = "line_total"
	shipping    field = "shipping"
	tax         field = "tax"
	discount    field = "discount"
	total       field = "total"
	outstanding field = "outstanding"

	metadataPrefix = "metadata."
	payloadPrefix  = "payload."
)

var (
	plainFields = []field{
		orderNumber, orderID, account, customer, currency, priority, startTime, expireTime,
		sku, fallbackSKU, quantity, price, lineTotal, shipping, tax, discount, total, outstanding,
	}
	itemFields   = []field{sku, fallbackSKU, quantity, price, lineTotal}
	charges      = []field{shipping, discount, tax} // The tax is last, since the total may show that the others include it.
	amountFields = []field{price, lineTotal, shipping, tax, discount, total, outstanding}
)

// A charge may have several columns. The field of each further one has this once more at its end.
const further = "+"

func (f field) kind() field { return field(strings.TrimRight(string(f), further)) }

func (f field) isAmount() bool { return slices.Contains(amountFields, f.kind()) }

// fieldNamed returns the field that a header names, or "". "Order Number" names
// order_number, while a key is kept as it is written.
func fieldNamed(header string) field {
	for _, prefix := range []string{metadataPrefix, payloadPrefix} {
		if n := len(prefix); len(header) > n && strings.EqualFold(header[:n], prefix) {
			return field(prefix + header[n:])
		}
	}
	return fieldsByFoldedName[folded(header)]
}

var fieldsByFoldedName = func() map[string]field {
	fields := map[string]field{}
	for _, f := range plainFields {
		fields[folded(string(f))] = f
	}
	return fields
}()

// folded drops what may differ between two spellings of one header.
func folded(header string) string {
	return strings.ToLower(strings.Join(strings.Fields(wordJoiners.Replace(header)), ""))
}

var wordJoiners = strings.NewReplacer("_", "", "-", "")
