//go:build integration

package failover

import (
	"bytes"
	"sync/atomic"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
)

const attemptsTotal = "orderd_attempts_total"

func TestAnAttemptIsCountedOnlyOnceItsEndIsStored(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, store, lockOutWriters string) {
		shop := newShop(t)
		r := start(t, store, shop.flag)
		confirm := shop.hold(1)
		r.place(smallOrder(1))
		shop.await(1)

		unlock := holdLocks(t, store, lockOutWriters)
		confirm("shipped")
		eventually(t, "the handler has returned", func() bool { return r.metric("orderd_workers_busy") == 0 })
		if counted := r.metric(attemptsTotal); counted != 0 {
			t.Errorf("%v attempts are counted while the store takes no writes", counted)
		}
		unlock()
		r.awaitState(succeeded, 1)
		wantAttempts(t, []*replica{r}, 1, 0)
	}
	t.Run("sqlite", func(t *testing.T) { test(t, newSQLitePath(t), `UPDATE settings SET probes = probes + 1`) })
	t.Run("postgres", func(t *testing.T) { test(t, testenv.Postgres(t), `LOCK orderd_outcomes IN EXCLUSIVE MODE`) })
}

func TestAnAttemptThatAnotherReplicaEndedIsCountedOnce(t *testing.T) {
	t.Parallel()
	database, shop := testenv.Postgres(t), newShop(t)
	frozen := start(t, database, shop.flag, "--lease=3s")
	confirm := shop.hold(1)
	frozen.place(smallOrder(1))
	shop.await(1)
	frozen.freeze()
	other := start(t, database, shop.flag)
	other.awaitState(succeeded, 1)

	confirm("too late")
	frozen.thaw()
	eventually(t, "the handler has returned", func() bool { return frozen.metric("orderd_workers_busy") == 0 })
	// The replica offers the store its attempt's end no later than this order.
	frozen.place(smallOrder(2))
	frozen.awaitState(succeeded, 2)
	wantAttempts(t, []*replica{frozen, other}, 2, 1)
}

func TestAnAttemptIsCountedOnceIfTheReplyToItsCommitIsLost(t *testing.T) {
	t.Parallel()
	const receipt = "shipped at last"
	relay, shop := testenv.NewRelay(t, testenv.Postgres(t)), newShop(t)
	r := start(t, relay.URL, shop.flag)
	confirm := shop.hold(1)
	r.place(smallOrder(1))
	shop.await(1)

	var storing, lost atomic.Bool
	commitComplete := []byte("C\x00\x00\x00\x0bCOMMIT\x00") // in PostgreSQL's protocol
	relay.Silence(func(sent []byte) bool {
		if bytes.Contains(sent, []byte(receipt)) {
			storing.Store(true)
		}
		return storing.Load() && bytes.Contains(sent, commitComplete) && !lost.Swap(true)
	})
	confirm(receipt)
	eventually(t, "the reply is lost", lost.Load)
	r.place(smallOrder(2))
	r.awaitState(succeeded, 1, 2)
	wantAttempts(t, []*replica{r}, 2, 0)
}

// wantAttempts checks the replicas' counts. A count can come just after the commit that it is for.
func wantAttempts(t *testing.T, replicas []*replica, wantSucceeded, wantLost float64) {
	t.Helper()
	expect(t, "the attempts are counted", func() bool { return total(replicas, attemptsTotal) >= wantSucceeded+wantLost })
	all, succeeded, lost := total(replicas, attemptsTotal), total(replicas, attemptsTotal, "succeeded"), total(replicas, attemptsTotal, "lost")
	if succeeded != wantSucceeded || lost != wantLost || all != succeeded+lost {
		t.Errorf("%v attempts are counted, %v as succeeded and %v as lost; want only %v and %v", all, succeeded, lost, wantSucceeded, wantLost)
	}
}
