package text

import "testing"

func TestTokensLookRandomAndNamesDoNot(t *testing.T) {
	for want, words := range map[bool][]string{
		true: {
			"x7Kp2mQ9", "T024BE7LD", "sk_live_51Habc9XyZ", "qLmZxTvBnRwYkHsDgUeJ+w==", "481516234248151",
			"deadbeefcafe0000", "55008400-0029-4104-a716-446655440000",
		},
		false: {
			"", "store1234", "DE-BER", "mystore.myshopify.com", "warehouse-frankfurt", "correct-horse-battery-staple",
			"b2b-storefront-eu1-v2", "CreateNewSalesOrder", "2026-01-15", "4012345000009", "注文",
		},
	} {
		for _, word := range words {
			if LooksRandom(word) != want {
				t.Errorf("LooksRandom(%q) is %t", word, !want)
			}
		}
	}
}
