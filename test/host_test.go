//go:build unix

package test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestSIGHUPLeavesAnOrderRunning(t *testing.T) {
	webhook := newHeldWebhook(t)
	server := harness.Start(t, "--fulfill-url="+webhook.url)
	api := stubsOf(t, server.Conn())
	ticket := api.order(1)
	request := webhook.next(t)
	noError(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	server.AwaitLog("SIGHUP")
	request.confirm()
	if attempts := api.awaitSuccess(ticket).GetAttemptCount(); attempts != 1 {
		t.Errorf("%d attempts, want 1", attempts)
	}
	server.Stop()
}

// A signal that orderd ignored, rather than caught, would be ignored by its commands too.
func TestCommandsStillDieOfSIGHUPAndSIGPIPE(t *testing.T) {
	script := backendScript(t, `for signal in HUP PIPE; do sh -c "kill -$signal \$\$; echo survived $signal"; done; true`)
	shopper := newShopper(t, harness.Start(t, "--fulfill-command="+script))
	shopper.buy(1, "tea")
	if got := shopper.outcome(1); got.GetReceipt()+got.GetReason() != "" {
		t.Errorf("got %v", got)
	}
}

func TestTracesGoOutAsJSONAndToTheConsoleInSpiteOfStrayCommas(t *testing.T) {
	exports := make(chan string, 16)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exports <- r.Header.Get("Content-Type") + " " + r.Header.Get("Tenant") + " " + string(body)
	}))
	t.Cleanup(collector.Close)
	server := harness.StartEnv(t, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL,
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/json",
		"OTEL_TRACES_EXPORTER=otlp,console,",
		"OTEL_EXPORTER_OTLP_HEADERS=tenant=shop,",
		"OTEL_RESOURCE_ATTRIBUTES=team=checkout,",
		"OTEL_BSP_SCHEDULE_DELAY=20",
	}, "--log-format=json")
	stubsOf(t, server.Conn()).order(1)
	if export := receiveFrom(t, exports); !strings.HasPrefix(export, "application/json shop {") || !strings.Contains(export, "checkout") {
		t.Errorf("the collector got %s", export)
	}
	server.AwaitLog(`"Name":"orders.v1.OrderService/Order"`)
	server.Stop()
	for line := range strings.Lines(server.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestAShortWebhookSecretGetsAWarningAtStartUp(t *testing.T) {
	server := harness.Start(t, "--details-url="+webhookAt(t, func(http.ResponseWriter, *http.Request) {}), "--webhook-secret=whsec_c2hvcnQ=")
	if !strings.Contains(server.Log(), "secret under 24 bytes") {
		t.Error("the log lacks the warning")
	}
}
