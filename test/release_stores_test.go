//go:build integration

package test

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// This store is as a kill left it: SQLite's has a write-ahead
// log, and PostgreSQL's a lease that has yet to run out.
func TestAStoreThatTheReleaseWasKilledOnOpensWhole(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		recorded := filepath.Join(t.TempDir(), "released")
		fillFixture(t, harness.StartReleased, store, recorded)
		serveFixture(t, store, recorded)
	})
}

// CHANGELOG.md gives the step.
func TestAVacuumClearsWhatTheReleaseLeftInItsFile(t *testing.T) {
	t.Parallel()
	const orders = 200
	released := harness.StartReleased(t)
	s := stubsOf(t, released.Conn())
	s.pause()
	for id := range int64(orders) {
		_, err := s.Order(s.ctx, markedOrder(id+1))
		noError(t, err)
	}
	s.resume()
	released.AwaitLog("order confirmed")
	released.Stop()

	server := harness.Start(t, "--store", released.Store, "--order-retention=1ms")
	s = stubsOf(t, server.Conn())
	for ; ; time.Sleep(50 * time.Millisecond) { // Nothing announces an erasure. The context bounds the loop.
		left, err := s.ListOrders(s.ctx, &ordersv1.ListOrdersRequest{Account: markedAccount})
		if noError(t, err); len(left.GetOrders()) == 0 {
			break
		}
	}
	server.Stop()
	noError(t, exec.Command(testenv.Program(t, "sqlite3"), released.Store, "VACUUM").Run())
	wantMarker(t, "the store's files", contentsOf(t, released.Store), false)
	wantMarker(t, "the log", []byte(server.Log()), false)

	server.Restart()
	if all, err := s.ListOrders(s.ctx, &ordersv1.ListOrdersRequest{PageSize: 1000}); len(all.GetOrders()) != orders {
		t.Errorf("%d orders are left (%v), want %d", len(all.GetOrders()), err, orders)
	}
}
