package orderspec

import (
	"math/big"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// MinorDigits follows ISO 4217. The CLDR data in x/text follows what is
// customary to show, which would make some totals a hundred times too large.
func MinorDigits(currency string) int {
	switch currency {
	case "", "BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "UYI", "VND", "VUV", "XAF", "XOF", "XPF":
		return 0
	case "BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND":
		return 3
	case "CLF", "UYW":
		return 4
	default:
		return 2
	}
}

// FormatAmount writes minor units as a plain decimal, such as 20.86.
func FormatAmount(minor *big.Int, currency string) string {
	digits := MinorDigits(currency)
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(digits)), nil)
	return new(big.Rat).SetFrac(minor, unit).FloatString(digits)
}

// Total is exact, so that whether a total fits does not depend on the order of the items.
func Total(items []*ordersv1.Item) *big.Int {
	var total, line, quantity, price big.Int
	for _, item := range items {
		total.Add(&total, line.Mul(quantity.SetInt64(item.GetQuantity()), price.SetInt64(item.GetUnitPrice())))
	}
	return &total
}
