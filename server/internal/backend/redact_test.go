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
)

func TestOnlyTheSecretsOfAURLAreHidden(t *testing.T) {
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
		{"//me:hunter2@shop/", "Basic bWU6aHVudGVyMg== is not hunter2", "Basic … is not …"},
	} {
		ours, err := url.Parse(test.url)
		check(t, err)
		secrets, err := newRedactor(ours)
		check(t, err)
		if got := secrets.hide(test.said); got != test.want {
			t.Errorf("with %s, %q became %q, want %q", test.url, test.said, got, test.want)
		}
	}
}

func TestAPageThatConfirmsDoesNotPutTheQueryInTheReceipt(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<html><body>Sign in to see %s</body></html>", r.URL)
	})
	order, _ := newRig(t, Config{FulfillURL: address + "/orders?key=hunter2"}, active.Config{}).settle(plain(1))
	if got, want := order.GetReceipt(), "<html><body>Sign in to see /orders?…</body></html>"; got != want {
		t.Errorf("the receipt is %q, want %q", got, want)
	}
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
				got := secrets.hide("before " + escape(repeated) + " after")
				if strings.Contains(got, "QQ") || strings.Contains(got, "ZZ") || !strings.HasPrefix(got, "before ") || !strings.HasSuffix(got, " after") {
					t.Fatalf("%s, escaped as %s, became %q", repeated, name, got)
				}
			}
		}
	})
}
