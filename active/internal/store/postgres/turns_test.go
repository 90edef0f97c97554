package postgres

import (
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

// A snapshot that skipped the lanes must start nothing, or its arrivals would overtake the calls in them.
func TestALeaseRegainedDuringASnapshotLeavesItHalted(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	d.Add(storetest.Of("a")...)
	batch := d.Batch(1)
	snapshot := batch.NewSnapshot()

	testenv.Exec(t, url, `DELETE FROM orderd_leases`)
	var found bool
	d.Check(s.run(d.Context(), s.writer, func(q *script) { q.findDue(&found, snapshot, batch) }))
	d.Check(s.Renew(d.Context(), d.Owner, time.Hour))
	d.Check(s.run(d.Context(), s.writer, func(q *script) { q.readClock(snapshot, batch) }))
	if found || !snapshot.Halted {
		t.Errorf("found a due call: %t, halted: %t; want none found, and halted", found, snapshot.Halted)
	}
}
