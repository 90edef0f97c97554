//go:build integration

package failover

import (
	"bytes"
	"hash/fnv"
	"sync"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// PostgreSQL's idle timeout does not end a session that waits for the rest of a
// message, so another replica has to.
func TestAReplicaThatFreezesInMidCommitCausesNoOutageOfAnother(t *testing.T) {
	t.Parallel()
	database, shop := testenv.Postgres(t), newShop(t)
	// With this lease, a wait for the lock times out before its holder can be ended.
	flags := []string{shop.flag, "--lease=8s"}
	healthy := start(t, database, flags...)
	confirm := shop.hold(1)
	healthy.place(smallOrder(1))
	shop.await(1)

	// Replicas of every release take this advisory lock for order 1.
	lock := fnv.New64a()
	lock.Write([]byte("/orders.v1.OrderService/1"))
	key := lock.Sum(nil)
	relay := testenv.NewRelay(t, database)
	frozen := start(t, relay.URL, flags...)
	relay.SilenceMidway(func(sent []byte) bool {
		locking := bytes.Contains(sent, key)
		if locking {
			frozen.freeze()
		}
		return locking
	})
	var lookup sync.WaitGroup
	t.Cleanup(lookup.Wait)
	lookup.Go(func() { _, _ = frozen.FindOrderDetails(t.Context(), &ordersv1.FindOrderDetailsRequest{OrderId: 1}) })
	eventually(t, "the frozen replica holds the order's lock", func() bool {
		return testenv.Query[bool](t, database, `
			SELECT count(*) = 1 FROM pg_locks JOIN pg_database ON database = pg_database.oid
			WHERE datname = current_database() AND locktype = 'advisory' AND granted
				AND (classid::bigint << 32 | objid::bigint) = $1`, int64(lock.Sum64()))
	})

	confirm("shipped")
	var refusals, unready int
	last := int64(1)
	expect(t, "the healthy replica has stored the result", func() bool {
		if _, err := healthy.Order(within(t, patience), smallOrder(last+1)); err != nil {
			refusals++
		} else {
			last++
		}
		if !healthy.ready() {
			unready++
		}
		return healthy.ticket(1).GetState() == succeeded
	})
	if refusals > 0 || unready > 0 {
		t.Fatalf("the healthy replica refused %d other orders, and failed %d readiness probes", refusals, unready)
	}
	if order := healthy.order(1); order.GetReceipt() != "shipped" || order.GetAttemptCount() != 1 {
		t.Errorf("the order is %v, want the receipt of its first attempt", order)
	}
	healthy.awaitState(succeeded, upTo(last)...)
}
