package postgres

import (
	"bytes"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// heads adds the query that finds the heads of some calls. They never change but in size, so it needs no lock.
func (s *script) heads(names []call.Name) map[call.Name]plan.Head {
	heads := make(map[call.Name]plan.Head, len(names))
	s.each(func(row pgx.Rows) error {
		var i int
		head, err := store.ScanHead(row, &i)
		if err == nil {
			heads[names[i-1]] = head
		}
		return err
	}, `
		SELECT head.*, i FROM unnest($1::bigint[], $2::text[], $3::text[]) WITH ORDINALITY name(its_seq, its_method, its_key, i), LATERAL (
			SELECT `+store.HeadColumns+fromCalls+`
			WHERE seq = CASE its_method WHEN '' THEN its_seq ELSE (SELECT seq FROM orderd_calls WHERE key = its_key AND once AND method = its_method) END
			LIMIT 1) head`,
		column(names, func(name call.Name) int64 { return name.Seq }),
		column(names, func(name call.Name) string { return name.Method }),
		column(names, func(name call.Name) string { return name.Key }))
	return heads
}

// snapshot adds the statements that lock and read what a batch depends on, but for
// its lanes. The snapshot that it returns is filled in when the script is sent.
func (s *script) snapshot(batch *plan.Batch, heads map[call.Name]plan.Head, backlog call.Tally) *plan.Snapshot {
	snapshot := batch.NewSnapshot(heads, backlog)
	check, read := snapshot.Check, snapshot.Read
	edited := slices.Concat(check, read)
	s.lockSubjects(snapshot, slices.Concat(edited, batch.Arrivals))
	s.readEdited(snapshot, check, read)
	s.readNextInLine(snapshot, edited)
	s.countLines(snapshot, slices.Concat(read, batch.Arrivals))
	s.readOriginals(snapshot, batch.Arrivals)
	s.readCursors(snapshot, batch.Subscribers())
	s.countGroups(snapshot, batch.Uncounted())
	s.readMeters(snapshot, batch.Metered(snapshot))
	return snapshot
}

// readClock adds the statement that ends a snapshot, so that no call in it is from a later time.
func (s *script) readClock(snapshot *plan.Snapshot, batch *plan.Batch) {
	s.Queue(`SELECT `+halted+`, `+clock, batch.Claimant.Owner, batch.Limits.Tag()).QueryRow(func(row pgx.Row) error {
		var haltedNow bool
		err := row.Scan(&haltedNow, &snapshot.Now)
		snapshot.Halted = snapshot.Halted || haltedNow
		return err
	})
}

// haltedBySettings is true if the pool is paused, or $2 is not the tag of the limits.
// It cannot change while a commit shares the pause lock.
const haltedBySettings = `(SELECT paused OR limits_tag <> $2::bigint FROM orderd_settings)`

// halted is true if the settings halt the pool, or the owner in $1 has no lease.
const halted = `(` + haltedBySettings + ` OR
	NOT EXISTS (SELECT FROM orderd_leases WHERE owner = $1::text AND expires > clock_timestamp()))`

// readEdited locks the rows of the edited calls, and checks or reads them. The
// lock of their subject is not enough, since claims and sweeps do not take it.
// A call is busy if its row cannot be locked, or if it fails its check.
func (s *script) readEdited(snapshot *plan.Snapshot, check, read []*call.Call) {
	edited := slices.Concat(check, read)
	if len(edited) == 0 {
		return
	}
	expected := make(map[int64]*call.Call, len(check))
	for _, c := range check {
		expected[c.Seq] = c
	}
	locked := make(map[int64]bool, len(read))
	note := func(row pgx.Rows) error {
		var seq, revision int64
		var detail []byte
		err := row.Scan(&seq, &revision, &detail)
		// After a failover, one revision number can stand for two different changes.
		if c := expected[seq]; c == nil {
			locked[seq] = true
		} else if revision == c.Revision && bytes.Equal(detail, c.Encode()) {
			snapshot.Calls[seq] = c
		}
		return err
	}
	s.each(note, `SELECT seq, revision, detail FROM orderd_live WHERE `+ofHeldSubjects+` FOR UPDATE SKIP LOCKED`, subjectArgs(edited)...)
	if len(read) > 0 {
		s.each(note, `SELECT seq, revision, NULL::bytea FROM orderd_outcomes WHERE `+ofHeldSubjects+` FOR UPDATE SKIP LOCKED`, subjectArgs(read)...)
		s.calls(func(c *call.Call) {
			if snapshot.Calls[c.Seq] = c; !locked[c.Seq] {
				snapshot.Busy[plan.Subject(c)] = true
			}
		}, selectCalls+`WHERE seq = ANY($1::bigint[])`, column(read, seqOf))
	}
	s.then(func() {
		for _, c := range check {
			if snapshot.Calls[c.Seq] == nil {
				snapshot.Busy[plan.Subject(c)] = true
			}
		}
	})
}

func (s *script) readNextInLine(snapshot *plan.Snapshot, edited []*call.Call) {
	if objects := objectsOf(edited); objects != nil {
		s.calls(func(next *call.Call) { snapshot.Lines[next.Object()] = plan.Line{Next: next} }, selectCalls+`
			WHERE seq = ANY(ARRAY(
				SELECT (SELECT seq FROM orderd_live WHERE line = object AND seq <> ALL($2::bigint[]) ORDER BY position LIMIT 1)
				FROM unnest($1::text[]) object))`, objects, column(edited, seqOf))
	}
}

func (s *script) countLines(snapshot *plan.Snapshot, joining []*call.Call) {
	if objects := objectsOf(joining); objects != nil {
		s.each(func(row pgx.Rows) error {
			var object string
			var line plan.Line
			err := row.Scan(&object, &line.Length, &line.LastPosition)
			line.Next = snapshot.Lines[object].Next
			snapshot.Lines[object] = line
			return err
		}, `SELECT line, count(*), max(position) FROM orderd_live WHERE line = ANY($1::text[]) GROUP BY line`, objects)
	}
}

func objectsOf(calls []*call.Call) (objects []string) {
	for _, c := range calls {
		if c.Keyed {
			objects = append(objects, c.Object())
		}
	}
	return objects
}

func (s *script) readOriginals(snapshot *plan.Snapshot, arrivals []*call.Call) {
	var keys []string
	for _, c := range arrivals {
		if c.Once {
			keys = append(keys, c.Key)
		}
	}
	if keys != nil {
		s.calls(func(c *call.Call) { snapshot.Originals[plan.OnceKeyOf(c)] = c }, selectCalls+`WHERE key = ANY($1::text[]) AND once`, keys)
	}
}

func (s *script) readCursors(snapshot *plan.Snapshot, subscribers []string) {
	if subscribers != nil {
		s.each(func(row pgx.Rows) error {
			var name, cursor string
			err := row.Scan(&name, &cursor)
			snapshot.Cursors[name] = call.Cursor(cursor)
			return err
		}, `SELECT name, cursor FROM orderd_subscribers WHERE name = ANY($1::text[]) FOR UPDATE SKIP LOCKED`, subscribers)
	}
}

// backlog adds the query that counts the unfinished calls into the tally returned.
func (s *script) backlog() call.Tally {
	tally := call.Tally{}
	s.each(func(row pgx.Rows) error {
		var at call.Backend
		var c call.Counts
		err := row.Scan(&at.Method, &at.Name, &c.Queued, &c.Running, &c.Retrying, &c.Scheduled, &c.Awaiting)
		tally.Merge(call.Tally{at: c})
		return err
	}, foldTallies+`orderd_tallies GROUP BY method, backend`)
	return tally
}
