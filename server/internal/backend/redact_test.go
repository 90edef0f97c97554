package backend

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/text"
)

func TestOnlyTheSecretsOfAURLAreHiddenInAReason(t *testing.T) {
	for _, test := range []struct{ url, said, want string }{
		{"/", "what? sold out", "what? sold out"},
		{"/?v=1", "1 item at POST /?v=1 failed", "1 item at POST /?… failed"},
		{"/?a", "a card was declined", "a card was declined"},
		{"/?v=1&k=abc", `<a href="/?v=1&amp;k=abc">`, `<a href="/?…">`},
		{"/?v=1&key=abc", "unknown key=abc, v=1", "unknown …, v=1"},
		{"/?hunter2", "who is hunter2?", "who is …?"},
		{"/?a=hunter&b=hunter2", "hunter2", "…"},
		{"/?key=hunter%zz2", "hunter%zz2", "…"},
		{"/?key=hunter%ff2", "hunter\xff2", "…"},
		{"/?key=ab/cd+ef", `"ab\/cd+ef" or "ab/cd ef"`, `"…" or "…"`},
		{"/orders", "orders are closed", "orders are closed"},
		{"/hook/swordfish?v=1", "Cannot POST /hook/swordfish?v=1", "Cannot POST /…?…"},
		{"/hook/swordfish", `"\/hook\/swordfish"`, `"\/…"`},
		{"/hook/x7Kp2mQ9", "this hook has no key x7Kp2mQ9", "this hook has no key …"},
		{"/?key=swordfish", "swordfish is wrong", "… is wrong"},
		{"//me:hunter2@shop/", "Basic bWU6aHVudGVyMg== is not hunter2", "Basic … is not …"},
	} {
		ours, err := url.Parse(test.url)
		check(t, err)
		secrets, err := newRedactor(ours)
		check(t, err)
		if got := secrets.reason(test.said); got != test.want {
			t.Errorf("with %s, %q became %q, want %q", test.url, test.said, got, test.want)
		}
	}
}

func TestAReplyLosesTheTokensOfAURLAndKeepsItsWords(t *testing.T) {
	reply := func(address, said string) string {
		ours, err := url.Parse(address)
		check(t, err)
		secrets, err := newRedactor(ours)
		check(t, err)
		return secrets.reply(said)
	}
	for _, token := range []string{
		"hunter2", "x7Kp2mQ9", "T024BE7LD", "aBcDeFgHiJ", "qwhzkdmvtrplxnbsgc", "9f86d081884c7d65", "481516234248151",
		"550e8400-e29b-41d4-a716-446655440000", "correct-horse-battery", "bot1234:AAHdqTcv", "c2VjcmV0==",
	} {
		for _, address := range []string{"/orders/" + token + "/new", "/orders?key=" + token, "//shop:" + token + "@host/orders"} {
			if got := reply(address, "orders for "+token+" are new"); got != "orders for … are new" {
				t.Errorf("with %s, the reply is %q", address, got)
			}
		}
	}
	for _, word := range []string{
		"fulfill", "webhook", "Orders", "newOrder", "CreateOrder", "order-fulfillment", "ship_v2", "fulfill.php",
		"shop-42", "2026-01-15", "104729", "bestätigen", "注文",
	} {
		said := fmt.Sprintf("%[1]s: see https://shop.example/orders/%[1]s?lang=en", word)
		if got := reply("/orders/"+word+"?lang=en&shop="+word, said); got != said {
			t.Errorf("%q became %q", said, got)
		}
	}
	if got, want := reply("/orders?key=swordfish", "swordfish, by /orders?key=swordfish"), "swordfish, by /orders?…"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHidingASecretKeepsTheMarkOfACutReceipt(t *testing.T) {
	t.Parallel()
	address := serve(t, reply(http.StatusOK, "hunter2 "+strings.Repeat("x", text.MaxReply)))
	newRig(t, Config{FulfillURL: address + "/hunter2"}, active.Config{}).
		expect(plain(1), confirmed("… "+cut("x", text.MaxReply-len("hunter2 "))))
}

func TestAQueryIsHiddenHoweverItIsEscaped(t *testing.T) {
	escapes := map[string]func(string) string{
		"verbatim": func(s string) string { return s },
		"query":    url.QueryEscape,
		"path":     url.PathEscape,
		"HTML":     html.EscapeString,
		"JSON": func(s string) string {
			quoted, _ := json.Marshal(s)
			return string(quoted)
		},
	}
	rapid.Check(t, func(t *rapid.T) {
		token := "QQ" + rapid.StringMatching(`[a-z0-9 +/=&%<>"'\\?.é😀]{2,12}`).Draw(t, "token") + "ZZ"
		ours := &url.URL{Path: "/orders", RawQuery: url.Values{"key": {token}, "v": {"1"}}.Encode()}
		secrets, err := newRedactor(ours)
		if err != nil {
			t.Fatal(err)
		}
		for name, escape := range escapes {
			for _, repeated := range []string{ours.String(), ours.RawQuery, token} {
				got := secrets.reason("before " + escape(repeated) + " after")
				if strings.Contains(got, "QQ") || strings.Contains(got, "ZZ") || !strings.HasPrefix(got, "before ") || !strings.HasSuffix(got, " after") {
					t.Fatalf("%s, escaped as %s, became %q", repeated, name, got)
				}
			}
		}
	})
}
