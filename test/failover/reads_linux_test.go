//go:build integration

package failover

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// In both tests the queue of reads is longer than the store's timeout. A commit
// that waited in it would thus be refused, and no test has to measure its speed.

// This test runs alone. Its relay shares this process with the callers, and if other
// tests starved the relay too, the replica would rightly see an outage.
func TestReadsOfADistantPostgresDelayNoCommit(t *testing.T) {
	relay, shop := testenv.NewRelay(t, testenv.Postgres(t)), newShop(t)
	store, err := url.Parse(relay.URL)
	noError(t, err)
	options := store.Query()
	options.Set("pool_max_conns", "4") // the default grows with the machine
	store.RawQuery = options.Encode()
	r := start(t, store.String(), shop.flag)
	r.place(smallOrder(1))
	r.awaitState(succeeded, 1)
	relay.Delay(20 * time.Millisecond)
	orderAmidReads(t, r, shop, 1)
}

// Slow reads from the disk make the same queue as many thousands of callers do,
// without taking both cores. The orders that are read do not fit SQLite's cache.
func TestReadsOfSQLiteDelayNoCommit(t *testing.T) {
	t.Parallel()
	const stored = 40
	shop := newShop(t)
	r := start(t, newSQLitePath(t), shop.flag)
	for _, id := range upTo(stored) {
		r.place(largeOrder(id))
	}
	r.awaitState(succeeded, upTo(stored)...)
	// The WAL is now almost full. A commit that had to copy it from the slow disk would time out even without the crowd.
	_, err := openStore(t, r.Store).Exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
	noError(t, err)
	testenv.DelaySyscall(t, r.PID(), "pread64", 2*time.Millisecond)
	orderAmidReads(t, r, shop, stored)
}

// orderAmidReads places and runs orders while 800 callers read those that are stored.
func orderAmidReads(t *testing.T, r *replica, shop *shop, stored int64) {
	reading, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	var answered atomic.Int64
	client := ordersv1.NewOrderServiceClient(r.Conn())
	for i := range int64(800) {
		readers.Go(func() {
			for reading.Err() == nil {
				if _, err := client.GetOrder(reading, &ordersv1.GetOrderRequest{OrderId: i%stored + 1}); err == nil {
					answered.Add(1)
				} else {
					time.Sleep(pollEvery) // a read may be refused
				}
			}
		})
	}

	var accepted []int64
	for id, began := stored+1, time.Now(); len(accepted) < 10 || time.Since(began) < pastTimeout; id++ {
		if _, err := r.Order(within(t, patience), smallOrder(id)); err != nil {
			t.Fatalf("after %d orders, one got %v", len(accepted), err)
		}
		// A change begins with a read, which must not wait in that queue either.
		if _, err := client.CancelOrder(within(t, patience), &ordersv1.CancelOrderRequest{OrderId: 1}); status.Code(err) != codes.FailedPrecondition {
			t.Fatalf("after %d orders, a cancel that is too late got %v", len(accepted), err)
		}
		if !r.ready() {
			t.Fatalf("after %d orders, the replica is not ready", len(accepted))
		}
		accepted = append(accepted, id)
		time.Sleep(pollEvery)
	}
	shop.await(accepted...)
	eventually(t, "every result is stored", func() bool {
		return r.metric("orderd_attempts_total", "succeeded") == float64(stored)+float64(len(accepted))
	})
	if answered.Load() == 0 {
		t.Error("no read was answered")
	}
}
