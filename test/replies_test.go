package test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestALoginPageConfirmsOrdersUnlessRepliesAreStrict(t *testing.T) {
	login := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!DOCTYPE html><title>Sign in</title>")
	}))
	t.Cleanup(login.Close)
	server := harness.Start(t, "--fulfill-url="+login.URL, "--max-attempts=1")
	shopper := newShopper(t, server)
	shopper.buy(1, "tea")
	if got := shopper.outcome(1); got.GetStatus() != ordersv1.Status_STATUS_CONFIRMED {
		t.Errorf("want a confirmation, got %v", got)
	}
	server.AwaitLog(`level=WARN .*--strict-replies.* object=1 `)

	server.Restart("--strict-replies")
	shopper.buy(2, "tea")
	if got := shopper.outcome(2); got.GetStatus() != ordersv1.Status_STATUS_FAILED || !strings.Contains(got.GetReason(), "HTML page") {
		t.Errorf("want a failure that names the page, got %v", got)
	}
}

func TestAnOrderThatAProxyConfirmedCanBeSentAgain(t *testing.T) {
	var ids []string
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ids = append(ids, r.Header.Get("webhook-id")); len(ids) == 1 {
			_, _ = io.WriteString(w, "<html>Checking your browser</html>")
		} else {
			_, _ = io.WriteString(w, "parcel 7")
		}
	}))
	t.Cleanup(webhook.Close)
	ctl := operator{t, harness.Start(t, "--fulfill-url="+webhook.URL).Addr}
	ctl.run(0, "order", "1", "--account=a", "--wait").prints("Checking your browser")
	ticket := ctl.ticketOf("1")
	ctl.run(8, "ticket", "retry", ticket, "--force").warns("--resend")
	ctl.run(0, "ticket", "retry", ticket, "--resend")
	ctl.run(0, "find", "1").prints(`Receipt +parcel 7`)
	if webhook.Close(); !slices.Equal(ids, []string{ticket, ticket}) {
		t.Errorf("the webhook got the ids %q, want %s twice", ids, ticket)
	}
}
