//go:build unix

package test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestASecretInAWebhooksPathIsHiddenAndItsWordsAreNot(t *testing.T) {
	echo := webhookAt(t, func(w http.ResponseWriter, r *http.Request) {
		if eventOf(t, r).Data.OrderID == 2 {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintf(w, "the orders webhook at %s", r.URL)
	}) + "/orders/webhook/" + hush + "-path?key=" + hush + "-query"
	server := harness.Start(t, "--fulfill-url="+echo, "--details-url="+echo, "--max-attempts=1", "--log-level=debug")
	shopper := newShopper(t, server)
	shopper.buy(1, "tea")
	shopper.buy(2, "tea")
	const want = "the orders webhook at /…"
	if got := shopper.outcome(1); got.GetReceipt() != want || got.GetDetails() != want {
		t.Errorf("got {%v}, want %q as the receipt and the details", got, want)
	}
	if got := shopper.outcome(2).GetReason(); !strings.HasSuffix(got, "404 Not Found: the … … at /…?…") {
		t.Errorf("the reason is %q", got)
	}
	server.Stop()
	wantHushed(t, server.Log())
}

func TestACommandInheritsNoneOfTheServersSecrets(t *testing.T) {
	inherited := func(t *testing.T, store string, env ...string) string {
		script := backendScript(t, `env | grep -E '^(ORDERCTL_|OTEL_|PGPASSWORD)'`)
		shopper := newShopper(t, harness.StartEnv(t, env, "--store="+store, "--fulfill-command="+script, "--max-attempts=1"))
		shopper.buy(1, "tea")
		return shopper.outcome(1).GetReceipt()
	}
	t.Run("sqlite", func(t *testing.T) {
		got := inherited(t, newSQLitePath(t), "PGPASSWORD=the-commands-own",
			"ORDERCTL_TOKEN="+hush, "ORDERCTL_TOKEN_FILE="+hush, "OTEL_EXPORTER_OTLP_HEADERS=key="+hush)
		wantHushed(t, got)
		if !strings.Contains(got, "PGPASSWORD=the-commands-own") {
			t.Errorf("the command lost the password of its own database, and got %q", got)
		}
	})
	t.Run("postgres", func(t *testing.T) {
		store, err := url.Parse(testenv.Postgres(t))
		noError(t, err)
		password, _ := store.User.Password()
		store.User = url.User(store.User.Username())
		got := inherited(t, store.String(), "PGPASSWORD="+password, "ORDERCTL_SERVER=orderd.internal")
		if strings.Contains(got, "PGPASSWORD") || !strings.Contains(got, "ORDERCTL_SERVER") {
			t.Errorf("the command got %q", got)
		}
	})
}
