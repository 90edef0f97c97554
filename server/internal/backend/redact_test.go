package backend

import (
	"cmp"
	"encoding/json"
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
		{"/v1/ship", "v1 cannot ship", "v1 cannot ship"},
		{"/api/hook/kqzvhwpxmrtbd", "Cannot POST /hook/kqzvhwpxmrtbd", "Cannot POST /hook/…"},
		{"/hooks/catch/1234567/bqxkzwe/", "POST /hooks/catch/1234567/bqxkzwe", "POST /hooks/catch/…/…"},
		{"//sk_live_51Habc9XyZ@shop/", "bad key sk_live_51Habc9XyZ", "bad key …"},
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

func TestAReplyLosesTheSecretsOfAURLAndKeepsItsNames(t *testing.T) {
	const kept = ""
	for _, test := range []struct{ url, said, want string }{
		{"/hook?shop=mystore.myshopify.com", "https://mystore.myshopify.com/orders/123", kept},
		{"/acme-online-shop/orders", "https://track.example/acme-online-shop/orders/123", kept},
		{"/wh/store1234/", "store1234-000017", kept},
		{"/hook?wh=DE-BER", "parcel DE-BER-0042", kept},
		{"/hook?warehouse=berlin", "https://track.example/?warehouse=berlin&id=4", kept},
		{"/hook?v=1", "https://track.example/?v=123", kept},
		{"/CreateNewSalesOrder", "CreateNewSalesOrder: done", kept},
		{"//warehouse:hunter2@shop/orders", "warehouse took hunter2 at /orders", "warehouse took … at /orders"},
		{"//swordfish@shop/", "for swordfish", "for …"},
		{"//x7Kp2mQ9:X@shop/", "for x7Kp2mQ9", "for …"},
		{"/orders/x7Kp2mQ9/new", "orders for x7Kp2mQ9 are new", "orders for … are new"},
		{"/orders?key=481516234248151&v=1", "for 481516234248151", "for …"},
		{"/T024BE7LD/swordfish", "by /T024BE7LD/swordfish.", "by /…."},
		{"/orders?key=swordfish", "swordfish, by /orders?key=swordfish", "swordfish, by /…"},
		{"/orders?key=swordfish", `{"query":"key=swordfish"}`, `{"query":"…"}`},
		{"/orders?k=abc", "by /?k=abc, then", "by /?…, then"},
	} {
		ours, err := url.Parse(test.url)
		check(t, err)
		secrets, err := newRedactor(ours)
		check(t, err)
		if got, want := secrets.reply(test.said), cmp.Or(test.want, test.said); got != want {
			t.Errorf("with %s, %q became %q, want %q", test.url, test.said, got, want)
		}
	}
}

func TestNoCutLeavesTheStartOfASecret(t *testing.T) {
	t.Parallel()
	const secret = "9c1f0e6a52d84b7fa3e1c07d5b92f648"
	// As each secret shrinks, the text from beyond the limit moves up.
	address := serve(t, reply(http.StatusOK, strings.Repeat(secret+" ", text.MaxReply/8)))
	hook, err := newWebhook(address+"/"+secret, rules{}, nil, nil)
	check(t, err)
	response, err := http.Get(address)
	check(t, err)
	defer response.Body.Close()
	got, err := hook.interpret(t.Context(), response)
	check(t, err)
	if rest := strings.TrimLeft(got, "… "); rest != "[cut]" {
		t.Errorf("the reply ends in %q", rest)
	}
}

func TestHidingASecretKeepsTheMarkOfACutReceipt(t *testing.T) {
	t.Parallel()
	address := serve(t, reply(http.StatusOK, "x7Kp2mQ9 "+strings.Repeat("x", text.MaxReply)))
	newRig(t, Config{FulfillURL: address + "/x7Kp2mQ9"}, active.Config{}).
		expect(plain(1), confirmed("… "+cut("x", text.MaxReply-len("x7Kp2mQ9 "))))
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

func TestTheCostliestURLStillCompiles(t *testing.T) {
	t.Parallel()
	secret := "x7Kp2mQ9" + strings.Repeat("-", maxURL-20)
	ours, err := url.Parse("/?k=" + secret)
	check(t, err)
	secrets, err := newRedactor(ours)
	check(t, err)
	if got := secrets.reason("fine"); got != "fine" {
		t.Errorf("got %q", got)
	}
}
