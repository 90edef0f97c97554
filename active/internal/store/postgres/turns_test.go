package postgres

import (
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

// A snapshot that skipped the lanes must start nothing, or its arrivals would overtake the calls in them.
func TestALeaseRegainedDuringASnapshotLeavesItHalted(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	d.Add(storetest.Of("a")...)
	batch := d.Batch(1)
	snapshot := batch.NewSnapshot(nil, s.backlog)

	testenv.Exec(t, url, `DELETE FROM orderd_leases`)
	var found []plan.Lane
	d.Check(s.run(d.Context(), s.writer, func(q *script) { q.findDue(&found, snapshot, batch, &s.fronts) }))
	d.Check(s.Renew(d.Context(), d.Owner, time.Hour))
	d.Check(s.run(d.Context(), s.writer, func(q *script) { q.readClock(snapshot, batch) }))
	if len(found) > 0 || !snapshot.Halted {
		t.Errorf("lanes with due calls: %v, halted: %t; want none found, and halted", found, snapshot.Halted)
	}
}

// The statements around readLanes can both see a lease, and then nothing would tell the planner that the lanes were skipped.
func TestALeaseThatLapsesDuringASnapshotHidesNoWaitingCall(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	d.Add(storetest.Of("a")...)
	batch := d.Batch(1)
	snapshot := batch.NewSnapshot(nil, s.backlog)

	testenv.Exec(t, url, `DELETE FROM orderd_leases`)
	d.Check(s.run(d.Context(), s.writer, func(q *script) { q.readLanes(snapshot, batch, snapshot.Lanes(), &s.fronts) }))
	d.Check(s.Renew(d.Context(), d.Owner, time.Hour))
	d.Check(s.run(d.Context(), s.writer, func(q *script) { q.readClock(snapshot, batch) }))
	if snapshot.Halted || len(snapshot.Ready) != 1 {
		t.Errorf("halted: %t, lanes with calls: %d; want one lane, and not halted", snapshot.Halted, len(snapshot.Ready))
	}
}

func TestNothingStartsWhileAPauseIsBeingStored(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	d.Add(storetest.Of("a")...)
	pause, err := s.readers.Begin(t.Context())
	d.Check(err)
	defer pause.Rollback(t.Context()) //nolint:errcheck // it is ended by then
	_, err = pause.Exec(t.Context(), `SELECT pg_advisory_xact_lock(`+pauseLock+`)`)
	d.Check(err)

	during := len(d.Commit(d.Batch(1)).Started)
	d.Check(pause.Rollback(t.Context()))
	if after := len(d.Commit(d.Batch(1)).Started); during != 0 || after != 1 {
		t.Errorf("%d calls started during the pause and %d after it was given up, want 0 and 1", during, after)
	}
}
