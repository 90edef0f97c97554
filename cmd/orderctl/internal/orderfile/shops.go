package orderfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A shop names the options for its export. A file need not have all the columns that they name.
type shop string

var shops = map[shop]Options{
	"shopify": {
		Column: columns{
			orderNumber: "Name", customer: "Email",
			sku: "Lineitem sku", fallbackSKU: "Lineitem name", quantity: "Lineitem quantity", price: "Lineitem price",
			tax: "Taxes", discount: "Discount Amount", outstanding: "Outstanding Balance",
			"payload.address.name":     "Shipping Name",
			"payload.address.company":  "Shipping Company",
			"payload.address.street":   "Shipping Address1",
			"payload.address.street2":  "Shipping Address2",
			"payload.address.city":     "Shipping City",
			"payload.address.zip":      "Shipping Zip",
			"payload.address.province": "Shipping Province",
			"payload.address.country":  "Shipping Country",
			"payload.address.phone":    "Shipping Phone",
		},
		Only: filters{
			{"Cancelled at", []string{""}},
			{"Fulfillment Status", []string{"unfulfilled", ""}},
			{"Fulfilled at", []string{""}},
			{"Financial Status", []string{"paid", "authorized"}},
			{"Lineitem fulfillment status", []string{"pending", "unfulfilled", ""}},
		},
		// The total accounts for the first three, and a refund shows in the financial status.
		Ignore: []string{"Subtotal", "Discount Code", "Lineitem discount", "Refunded Amount"},
	},
}

func (s *shop) UnmarshalText(text []byte) error {
	*s = shop(strings.ToLower(string(text)))
	if _, known := shops[*s]; !known {
		return fmt.Errorf("%q is not one of %s; name the columns of another shop with --column", text, slices.Sorted(maps.Keys(shops)))
	}
	return nil
}
