//go:build integration

package test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestTooManyAbandonedHandlersExitOne(t *testing.T) {
	store := newSQLitePath(t)
	server := harness.Start(t, "--store", store)
	api := stubsOf(t, server.Conn())
	api.pause()
	ticket := api.order(1)
	server.Stop()

	stuck := harness.Spawn(t, exec.Command(harness.Binary(t, "./test/internal/stuckd"),
		"--store", store, "--listen", server.Addr, "--http-listen=",
		"--max-abandoned=2", "--heartbeat-timeout=50ms", "--retry-min=10ms", "--retry-max=100ms", "--drain=0s"))
	stuck.AwaitLog("serving")
	watch := api.watch(ticket)
	api.resume()
	if _, err := endOf(watch); status.Code(err) != codes.Unavailable {
		t.Errorf("the watch ended with %v", err)
	}
	if code := stuck.Wait(); code != 1 || !strings.Contains(stuck.Log(), "more than 2 handlers are abandoned") {
		t.Errorf("exit code %d", code)
	}

	server.Restart("--no-backend") // The store remembers that stuckd had one.
	api.awaitSuccess(ticket)
}

func TestWhatOutlastsTheDrainIsReleasedAtNoCost(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		webhook := newHeldWebhook(t)
		server := harness.Start(t, "--store", store, "--fulfill-url", webhook.url,
			"--shutdown-delay=50ms", "--drain=50ms", "--max-attempts=1", "--retry-min=1h", "--retry-max=1h")
		api := stubsOf(t, server.Conn())
		ticket := api.order(1)
		watch := api.watch(ticket)
		webhook.next(t)

		server.Stop()
		// A connection that was merely cut would give UNAVAILABLE too, but no details.
		if _, err := endOf(watch); status.Code(err) != codes.Unavailable || len(status.Convert(err).Details()) == 0 {
			t.Errorf("the watch ended with %v", err)
		}
		if strings.Contains(server.Log(), "level=ERROR") {
			t.Error("a clean stop logged an error")
		}

		server.Restart()
		webhook.next(t).confirm()
		attempts := api.awaitSuccess(ticket).GetAttempts()
		if len(attempts) != 2 || attempts[0].GetOutcome() != activev1.Outcome_OUTCOME_RELEASED {
			t.Errorf("attempts: %v", attempts)
		}
	})
}

func TestHealthFollowsTheStore(t *testing.T) {
	server := harness.Start(t)
	api, health := stubsOf(t, server.Conn()), watchHealth(t, server)

	intruder := openSQLite(t, server.Store, "BEGIN IMMEDIATE")
	if _, err := api.tryOrder(1); status.Code(err) != codes.Unavailable {
		t.Errorf("an order while another program holds the write lock: %v", err)
	}
	health.wantReady(false)
	if _, metrics := fetchPage(t, server, "/metrics"); !strings.Contains(metrics, "\norderd_store_up 0\n") {
		t.Error("orderd_store_up is not 0")
	}

	noError(t, intruder.Close())
	health.wantReady(true) // with no call to prompt it
	api.awaitSuccess(api.order(1))
}

func TestACleanStopClearsErasedTextOrFails(t *testing.T) {
	const secret = "1 Secret Street"
	server := harness.Start(t)
	erase := func(id int64) {
		api := stubsOf(t, server.Conn())
		noError(t, onlyError(api.Order(api.ctx, &ordersv1.OrderRequest{Account: "shop", OrderId: id, Payload: shippedTo(secret)})))
		order, err := api.GetOrder(api.ctx, &ordersv1.GetOrderRequest{OrderId: id})
		noError(t, err)
		api.awaitSuccess(order.GetTicketId())
		noError(t, onlyError(api.EraseOrder(api.ctx, &ordersv1.EraseOrderRequest{OrderId: id})))
	}
	// Reading a file drops this process's locks on it, so the other program starts anew after each check.
	wantCleared := func() {
		t.Helper()
		for _, file := range []string{server.Store, server.Store + "-wal"} {
			if content, _ := os.ReadFile(file); bytes.Contains(content, []byte(secret)) {
				t.Fatalf("%s holds the erased text", file)
			}
		}
	}

	other := openSQLite(t, server.Store, "SELECT count(*) FROM calls")
	erase(1)
	server.Stop()
	wantCleared()
	noError(t, other.Close())

	server.Restart()
	other = openSQLite(t, server.Store, "BEGIN; SELECT count(*) FROM calls")
	erase(2)
	if server.Terminate(); server.Wait() != 1 || !strings.Contains(server.Log(), "erased text may be left") {
		t.Fatal("a stop during another program's read did not fail, or did not say why")
	}
	_, err := other.Exec("COMMIT")
	noError(t, err)
	server.Restart()
	server.Stop()
	wantCleared()
}
