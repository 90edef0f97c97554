package test

import (
	"io"
	"net/http"
	"net/http/httptest"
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
