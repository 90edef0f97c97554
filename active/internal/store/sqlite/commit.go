package sqlite

import (
	"bytes"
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
	for _, update := range writes.Updates {
		w.update(update.New, writes.Now)
		if !bytes.Equal(update.Old.Request, update.New.Request) {
			w.exec(`UPDATE calls SET request = ? WHERE seq = ?`, update.New.Request, update.New.Seq)
		}
	}
	w.insert(writes.Inserts, writes.Now)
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

func (w *writer) noteRevision(c *call.Call) {
	if c.State == call.Running {
		w.revisions[c.Seq] = c.Revision
	} else {
		delete(w.revisions, c.Seq)
	}
}

func (w *writer) update(c *call.Call, now call.Time) {
	w.noteRevision(c)
	w.exec(`
		UPDATE calls SET state = ?, revision = ?, attempts = ?, spent = ?, position = ?, due = ?,
			suspect = ?, owner = ?, finished = ?, detail = ?, line = ?, alarm = ?
		WHERE seq = ?`,
		int64(c.State), c.Revision, int64(c.Attempts), int64(c.Spent), c.Position, int64(c.Due),
		c.Suspect, c.Owner, int64(c.Finished), c.Encode(), lineOf(c), int64(c.Alarm(now)), c.Seq)
}

// inserts holds the statement for each number of rows, up to a size past which
// larger statements save nothing. OR ROLLBACK spares SQLite a journal for undoing
// the statement alone.
var inserts = func() (statements [17]string) {
	const row = `(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	for rows := 1; rows < len(statements); rows++ {
		statements[rows] = `INSERT OR ROLLBACK INTO calls (` + store.Columns + `, line, alarm) VALUES ` + strings.Repeat(row+`, `, rows-1) + row
	}
	return statements
}()

func (w *writer) insert(calls []*call.Call, now call.Time) {
	for rows := range slices.Chunk(calls, len(inserts)-1) {
		values := make([]any, 0, 21*len(rows))
		for _, c := range rows {
			w.noteRevision(c)
			values = append(values, c.Seq, c.ID, c.Method, c.Keyed, c.Key, c.Group, c.Once, c.Request, c.Trace,
				int64(c.State), c.Revision, int64(c.Attempts), int64(c.Spent), c.Position, int64(c.Due),
				c.Suspect, c.Owner, int64(c.Finished), c.Encode(), lineOf(c), int64(c.Alarm(now)))
		}
		w.exec(inserts[len(rows)], values...)
	}
}

// lineOf is null for a call that is in no line, which keeps it out of the index of lines.
func lineOf(c *call.Call) driver.Value {
	if c.State.Final() || !c.Keyed {
		return nil
	}
	return c.Object()
}
