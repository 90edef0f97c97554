//go:build integration

package failover

import (
	"testing"

	"github.com/orderd/orderd/internal/testenv"
)

// In a planned switchover the old primary stays up, so no connection to it breaks.
func TestEveryConnectionLeavesAPrimaryThatTurnedReadOnly(t *testing.T) {
	t.Parallel()
	pair := testenv.NewPair(t, testenv.Asynchronous)
	database := pair.Database()
	busy, idle := start(t, database, "--no-backend", "--lease=3s"), start(t, database, "--no-backend", "--lease=3s")
	for i, r := range []*replica{busy, idle} {
		id := int64(i + 1)
		r.place(smallOrder(id))
		r.awaitState(succeeded, id)
	}

	pair.Primary.MakeReadOnly()
	pair.CatchUp()
	pair.Promote()
	// The promoted standby has the old leases. Once those have run out, only a
	// replica whose renewals have moved can run an order.
	promoted := testenv.Query[string](t, pair.Standby.URLOf(database), `SELECT max(expires)::text FROM orderd_leases`)
	eventually(t, "the old leases have run out", func() bool {
		return testenv.Query[bool](t, pair.Standby.URL(), `SELECT now() > $1::text::timestamptz`, promoted)
	})

	busy.place(smallOrder(3))
	oldPrimary := openStore(t, pair.Primary.URLOf(database))
	expect(t, "no replica is connected to the old primary", func() bool {
		var connections int
		noError(t, oldPrimary.QueryRow(`
			SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name LIKE 'orderd%'`).Scan(&connections))
		return connections == 0
	})
	for _, r := range []*replica{busy, idle} {
		r.awaitState(succeeded, 3)
		eventually(t, "the replica is ready and has its lease", func() bool { return r.ready() && r.metric("orderd_lease_held") == 1 })
	}
}

// Only renewals are blocked here, so the lease alone is why the replica is not ready.
func TestALostLeaseShowsInReadinessAMetricAndTheLog(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t)
	r := start(t, database, "--no-backend", "--lease=3s")
	r.place(smallOrder(1))
	r.awaitState(succeeded, 1)

	unlock := holdLocks(t, database, `LOCK orderd_leases IN EXCLUSIVE MODE`)
	eventually(t, "the replica is not ready", func() bool { return !r.ready() })
	eventually(t, "orderd_lease_held is 0", func() bool { return r.metric("orderd_lease_held") == 0 })
	r.AwaitLog(`level=ERROR .*the lease is lost`)

	unlock()
	eventually(t, "the replica is ready and has its lease", func() bool { return r.ready() && r.metric("orderd_lease_held") == 1 })
	r.place(smallOrder(2))
	r.awaitState(succeeded, 2)
}
