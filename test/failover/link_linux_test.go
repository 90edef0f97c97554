//go:build integration

package failover

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

const megabit = 1_000_000

// In each test, the link needs longer than the store's timeout to carry all that
// could go into one batch.

func TestLargeWaitingOrdersFinishOverASlowLink(t *testing.T) {
	t.Parallel()
	for name, link := range map[string]struct{ orders, bandwidth int64 }{
		"71 at 20 Mbit per second": {71, 20 * megabit},
		// These few fit a batch of 4 MiB, which thus has to shrink.
		"12 at 4 Mbit per second": {12, 4 * megabit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := testenv.Postgres(t)
			relay := testenv.NewRelay(t, database)
			r := start(t, relay.URL, "--no-backend")
			r.pause()
			for _, id := range upTo(link.orders) {
				r.place(largeOrder(id))
			}
			relay.Throttle(link.bandwidth)
			r.resume()
			awaitConfirmed(t, database, link.orders)
		})
	}
}

func TestLargeOrdersOfADeadReplicaFinishOverASlowLink(t *testing.T) {
	t.Parallel()
	const orders = 5
	database, shop := testenv.Postgres(t), newShop(t)
	shop.hold(upTo(orders)...)
	dead := start(t, database, shop.flag, "--lease=3s")
	for _, id := range upTo(orders) {
		dead.place(largeOrder(id))
	}
	shop.await(upTo(orders)...)
	dead.Kill()

	relay := testenv.NewRelay(t, database)
	relay.Throttle(1.8 * megabit) // so that even a read of 1 MiB of whole orders has to shrink
	harness.Start(t, "--store="+relay.URL, shop.flag)
	awaitConfirmed(t, database, orders)
}

func TestLargeResultsAreStoredOverASlowLink(t *testing.T) {
	t.Parallel()
	const orders = 64
	database, shop := testenv.Postgres(t), newShop(t)
	relay := testenv.NewRelay(t, database)
	r := start(t, relay.URL, shop.flag, "--workers=96")
	confirm := shop.hold(upTo(orders)...)
	for _, id := range upTo(orders) {
		r.place(smallOrder(id))
	}
	shop.await(upTo(orders)...)
	relay.Throttle(4 * megabit)
	confirm(strings.Repeat("x", 64<<10))
	awaitConfirmed(t, database, orders)
}

func TestLargeEventsAreReadOverASlowLink(t *testing.T) {
	t.Parallel()
	const orders = 5
	database := testenv.Postgres(t)
	relay := testenv.NewRelay(t, database)
	r := start(t, relay.URL, "--no-backend")
	cursor := insist(t, r.ListOrderEvents, &ordersv1.ListOrderEventsRequest{Cursor: "now"}).GetNextCursor()
	for _, id := range upTo(orders) {
		r.place(largeOrder(id))
	}
	awaitConfirmed(t, database, orders)
	insist(t, r.ListOrderEvents, &ordersv1.ListOrderEventsRequest{Cursor: "now"}) // Every event is readable after this.

	relay.Throttle(1.4 * megabit)
	read := 0
	eventually(t, "every event is read", func() bool {
		if page, err := r.ListOrderEvents(within(t, patience), &ordersv1.ListOrderEventsRequest{Cursor: cursor}); err == nil {
			cursor, read = page.GetNextCursor(), read+len(page.GetEvents())
		}
		return read == orders
	})
}

// The dashboard reads the metrics every two seconds, which must not fill a slow link.
func TestMetricsDoNotFetchAWaitingOrder(t *testing.T) {
	t.Parallel()
	relay := testenv.NewRelay(t, testenv.Postgres(t))
	r := start(t, relay.URL, "--no-backend")
	r.pause()
	r.place(largeOrder(1))
	var fetched atomic.Bool
	relay.Silence(func(sent []byte) bool {
		fetched.CompareAndSwap(false, bytes.Contains(sent, bytes.Repeat([]byte("x"), 100)))
		return false
	})
	eventually(t, "the order has an age", func() bool {
		return r.metric("orderd_oldest_call_age_seconds", ordersv1.OrderService_Order_FullMethodName) > 0
	})
	if fetched.Load() {
		t.Error("the order was read from the database")
	}
}

// awaitConfirmed fails once no further order is confirmed, however long all of them take.
// It asks the database itself, as reads through orderd would load the link.
func awaitConfirmed(t *testing.T, database string, orders int64) {
	t.Helper()
	db := openStore(t, database)
	for confirmed := int64(0); confirmed < orders; {
		before := confirmed
		if !expect(t, "another order is confirmed", func() bool {
			noError(t, db.QueryRow(`SELECT count(*) FROM orderd_outcomes WHERE state = 4`).Scan(&confirmed))
			return confirmed > before
		}) {
			t.Fatalf("%d of %d orders are confirmed", confirmed, orders)
		}
	}
}
