package sqlite

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, batch *plan.Batch) (*plan.Plan, error) {
	var planned *plan.Plan
	err := s.writer.use(ctx, func(w *writer) error {
		err := w.transact(func() {
			snapshot := batch.NewSnapshot()
			snapshot.Now, snapshot.Sequence, snapshot.Backlog = s.Now(), s.sequence, s.currentTally()
			if w.fill(snapshot, batch); w.err == nil {
				planned = batch.Plan(snapshot)
				s.sequence = planned.Sequence
				w.execute(planned.Writes)
			}
		})
		if err != nil {
			clear(w.revisions)
			return err
		}
		s.tallying.Lock()
		defer s.tallying.Unlock()
		s.tally.Merge(planned.Tally)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return planned, nil
}

func (w *writer) execute(writes plan.Writes) {
	var updated, erased []*call.Call
	for _, update := range writes.Updates {
		if update.Erases() {
			erased = append(erased, update.New)
		} else {
			updated = append(updated, update.New)
		}
	}
	for _, entry := range writes.Audit {
		w.audit(entry)
	}
	w.erase(erased, writes.Now)
	w.put(updates, updated, writes.Now)
	w.put(inserts, writes.Inserts, writes.Now)
	if len(writes.Events) > 0 {
		w.exec(`INSERT INTO feed (time, events) VALUES (?, ?)`, int64(writes.Now), call.EncodeEvents(writes.Events))
	}
	for name, cursor := range writes.Cursors {
		w.exec(`UPDATE subscribers SET cursor = ? WHERE name = ?`, string(cursor), name)
	}
	for method, next := range writes.NextStarts {
		w.exec(`INSERT OR REPLACE INTO rates VALUES (?, ?)`, method, int64(next))
	}
	if writes.Barrier {
		w.exec(`UPDATE settings SET probes = probes + 1`)
	}
}

// An update is written as an insert that meets its row, because SQLite can then
// make many in one statement, which costs far less than a statement each.
var (
	inserts = forEachSize(``)
	updates = forEachSize(`
		ON CONFLICT (seq) DO UPDATE SET request = excluded.request, state = excluded.state, revision = excluded.revision,
			attempts = excluded.attempts, spent = excluded.spent, position = excluded.position, due = excluded.due,
			suspect = excluded.suspect, owner = excluded.owner, finished = excluded.finished, detail = excluded.detail,
			line = excluded.line, alarm = excluded.alarm`)
)

const rowsPerStatement, valuesPerRow = 16, 22

// forEachSize returns the statement that inserts one call, the one for two, and so
// on. OR ROLLBACK spares SQLite a journal for undoing the statement alone.
func forEachSize(ending string) (statements []string) {
	row := `(?` + strings.Repeat(`, ?`, valuesPerRow-1) + `)`
	for more := range rowsPerStatement {
		statements = append(statements, `INSERT OR ROLLBACK INTO calls (`+store.Columns+`, line, alarm, erased) VALUES `+row+strings.Repeat(`, `+row, more)+ending)
	}
	return statements
}

// put stores calls with the statements of inserts or of updates.
func (w *writer) put(statements []string, calls []*call.Call, now call.Time) {
	for rows := range slices.Chunk(calls, rowsPerStatement) {
		values := make([]any, 0, valuesPerRow*len(rows))
		for _, c := range rows {
			if c.State == call.Running {
				w.revisions[c.Seq] = c.Revision
			} else {
				delete(w.revisions, c.Seq)
			}
			values = append(values, c.Seq, c.ID, c.Method, c.Keyed, c.Key, c.Group, c.Once, c.Request, c.Trace,
				int64(c.State), c.Revision, int64(c.Attempts), int64(c.Spent), c.Position, int64(c.Due),
				c.Suspect, c.Owner, int64(c.Finished), c.Encode(), lineOf(c), int64(c.Alarm(now)), c.Erased)
		}
		w.exec(statements[len(rows)-1], values...)
	}
}

// lineOf is null for a call that is in no line, which keeps it out of the index of lines.
func lineOf(c *call.Call) driver.Value {
	if c.State.Final() || !c.Keyed {
		return nil
	}
	return c.Object()
}
