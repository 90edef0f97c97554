//go:build integration

package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// A downBackend answers 503 until it is repaired.
type downBackend struct {
	flag              string // Makes orderd use it.
	repaired          atomic.Bool
	refused, accepted atomic.Int64
	refusal           chan struct{} // Tells of a refusal, if somebody is listening.
}

func newDownBackend(t *testing.T) *downBackend {
	b := &downBackend{refusal: make(chan struct{})}
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if b.repaired.Load() {
			b.accepted.Add(1)
			return
		}
		b.refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		select {
		case b.refusal <- struct{}{}:
		default:
		}
	}))
	t.Cleanup(webhook.Close)
	b.flag = "--fulfill-url=" + webhook.URL
	return b
}

func wantPaced(t *testing.T, server *harness.Server, want int) {
	t.Helper()
	line := fmt.Sprintf("\norderd_paced{method=%q} %d\n", ordersv1.OrderService_Order_FullMethodName, want)
	if _, metrics := fetchPage(t, server, "/metrics"); !strings.Contains(metrics, line) {
		t.Errorf("the metrics lack %s", line)
	}
}

func TestADeadBackendIsSparedAndNoOrderFails(t *testing.T) {
	t.Parallel()
	const orders = 1000
	backend := newDownBackend(t)
	server := harness.Start(t, backend.flag)
	ctl := operator{t, server.Addr}
	ctl.importOrders("bigco", orders)
	server.AwaitLog("pacing starts")
	wantPaced(t, server, 1)
	ctl.await(fmt.Sprintf(`Calls +0 queued, 0 running, %d retrying`, orders), "pool")
	ctl.await(`Waiting for +the backend to recover`, "get", fmt.Sprint(orders))

	// The outage lasts for three more retries. Without pacing, every order would have had one by then.
	for range 3 {
		receiveFrom(t, backend.refusal)
	}
	backend.repaired.Store(true)
	server.AwaitLog("pacing ends")
	wantPaced(t, server, 0)
	ctl.await(poolIsIdle, "pool")

	confirmed := strings.Count(ctl.run(0, "export", "--status=confirmed").stdout, "\n")
	if refused, accepted := backend.refused.Load(), backend.accepted.Load(); refused > orders+100 || accepted != orders || confirmed != orders {
		t.Errorf("the backend refused %d requests and accepted %d, and %d of %d orders are confirmed", refused, accepted, confirmed, orders)
	}
	// Each failure is logged until pacing starts, and none after.
	before, after, _ := strings.Cut(server.Log(), "pacing starts")
	if strings.Count(before, "\n") > 100 || strings.Count(after, "\n") > 20 || strings.Contains(after, "pacing starts") || strings.Count(after, "pacing ends") != 1 {
		t.Errorf("the log has %d lines before pacing starts, and then:\n%s", strings.Count(before, "\n"), after)
	}
}

func TestAnImportOfBadOrdersHoldsUpNoCheckout(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		const bad = 600
		webhook := webhookAt(t, func(w http.ResponseWriter, r *http.Request) {
			if eventOf(t, r).Data.OrderID <= bad {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		server := harness.Start(t, "--store", store, "--fulfill-url", webhook)
		operator{t, server.Addr}.importOrders("hello", bad) // That is the checkouts' account too.
		server.AwaitLog("pacing starts")

		// At the one a second that pacing allows retries, these would outlast the test's patience.
		api := stubsOf(t, server.Conn())
		var checkouts []string
		for id := range int64(250) {
			checkouts = append(checkouts, api.order(bad+1+id))
		}
		for _, ticket := range checkouts {
			api.awaitSuccess(ticket)
		}
	})
}

func TestWhatTurnsPacingOnAndOff(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		env, flags []string
		paced      bool
	}{
		"--no-pace":                {flags: []string{"--no-pace"}},
		"the variable, off":        {env: []string{"ORDERD_PACE=false"}},
		"--max-attempts":           {flags: []string{"--max-attempts=5"}, paced: true},
		"--pace":                   {flags: []string{"--max-attempts=5", "--pace"}, paced: true},
		"the variable, on":         {env: []string{"ORDERD_PACE=true"}, flags: []string{"--max-attempts=5"}, paced: true},
		"a flag over the variable": {env: []string{"ORDERD_PACE=true"}, flags: []string{"--no-pace"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.StartEnv(t, test.env, append(test.flags, newDownBackend(t).flag, "--retry-min=1h", "--retry-max=1h")...)
			ctl := operator{t, server.Addr}
			ctl.importOrders("bigco", 500)
			if test.paced {
				server.AwaitLog("pacing starts")
				return
			}
			ctl.await(`Calls +0 queued, 0 running, 500 retrying`, "pool")
			if strings.Contains(server.Log(), "pacing starts") {
				t.Error("pacing is on")
			}
		})
	}
}

const poolIsIdle = `Calls +0 queued, 0 running, 0 retrying`
