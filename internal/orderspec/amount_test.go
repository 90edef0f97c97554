package orderspec

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPricesAreExactOrRefused(t *testing.T) {
	for _, test := range []struct {
		currency string
		mark     rune
		want     string
		prices   []string
	}{
		{"EUR", '.', "1999", []string{"19.99", "19,99", "19.9900", "€19.99", "19,99\u00a0€", "EUR 19.99", "+019.99"}},
		{"EUR", ',', "129900", []string{"1299", "1299.000", "1,299.00", "1.299,00", "1 299,00", "1\u202f299", "1'299.00"}},
		{"USD", '.', "-50", []string{"-0.5", "-.50", "−0,500", "($0.50)", "-$0.50", "$-0.50"}},
		{"INR", '.', "12345600", []string{"1,23,456.00"}},
		{"JPY", '.', "1299000", []string{"1299000.00", "1,299,000", "¥1299000"}},
		{"KWD", '.', "1299", []string{"1.299", "1,2990"}},
		{"KWD", ',', "1299", []string{"1,299"}},
		{"KWD", 0, "is ambiguous", []string{"1,299", "1.299"}},
		{"JPY", 0, "is ambiguous", []string{"1,299", "1.000"}},
		{"EUR", 0, "is ambiguous", []string{"1,299", "1.299", "19.990", "-12,000"}},
		{"EUR", '.', "is ambiguous", []string{"1.299", "1.000"}},
		{"EUR", '.', "129900", []string{"1,299"}},
		{"EUR", ',', "129900", []string{"1.299"}},
		{"DKK", 0, "5000", []string{"kr.50", "kr. 50", "50 kr.", "kr.50.00", "kr.50,00", "kr50"}},
		{"INR", 0, "is not a price", []string{"₹.50"}},
		{"ILS", 0, "is not a price", []string{"₪.50"}},
		{"USD", 0, "50", []string{"$.50"}},
		{"DKK", 0, "is not a price", []string{"DKK.50", "1s299"}},
		{"EUR", '.', "has more decimals", []string{"0.001", "19.989999999999998", "1299.005"}},
		{"JPY", '.', "has more decimals", []string{"19.99"}},
		{"EUR", '.', "is not a price", []string{"", "-", "€", "$19.99", "19€99", "1e3", "1,2,3", "1.2.3", "19 99", "NaN", "--1", "12,34.5"}},
		{"YEN", '.', `is in "YEN"`, []string{"450", "450.0", "1,450", "450.000"}},
		{"ZWG", '.', "45000", []string{"450.00", "450,00"}},
		{"UYW", '.', "4500000", []string{"450"}},
		{"EUR", '.', "is too large", []string{"92233720368547758.08"}},
	} {
		for _, price := range test.prices {
			minor, err := ParsePrice(price, test.currency, test.mark)
			if err == nil && fmt.Sprint(minor) != test.want || err != nil && !strings.HasPrefix(err.Error(), test.want) {
				t.Errorf("%q in %s: got %d, %v; want %s", price, test.currency, minor, err, test.want)
			}
		}
	}
}

func TestWhatIsFormattedParsesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		minor, currency := rapid.Int64().Draw(t, "minor"), rapid.SampledFrom([]string{"", "EUR", "JPY", "KWD", "CLF"}).Draw(t, "currency")
		written := FormatAmount(big.NewInt(minor), currency)
		if got, err := ParsePrice(written, currency, '.'); got != minor || err != nil {
			t.Fatalf("%s: got %d, %v", written, got, err)
		}
	})
}
