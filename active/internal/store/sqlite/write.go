package sqlite

import (
	"bytes"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

func (w *writer) execute(writes plan.Writes) {
	var updated, erased []*call.Call
	for _, update := range writes.Updates {
		if update.Erases() {
			erased = append(erased, update.New)
			continue
		}
		if updated = append(updated, update.New); !bytes.Equal(update.Old.Request, update.New.Request) {
			w.exec(`UPDATE calls SET request = ? WHERE seq = ?`, update.New.Request, update.New.Seq)
		}
	}
	for _, entry := range writes.Audit {
		w.audit(entry)
	}
	w.erase(erased, writes.Now)
	w.update(updated, writes.Now)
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

// One statement for many rows costs far less than a statement each. OR ROLLBACK
// spares SQLite a journal for undoing the statement alone.
var (
	inserts = newBulk(`INSERT OR ROLLBACK INTO calls (`+store.Columns+`, line, alarm, erased) VALUES `, 22, ``)
	updates = newBulk(`
		UPDATE OR ROLLBACK calls SET state = column2, revision = column3, attempts = column4, spent = column5, position = column6,
			due = column7, suspect = column8, owner = column9, finished = column10, detail = column11, line = column12, alarm = column13
		FROM (VALUES `, 13, `) WHERE seq = column1`)
)

func (w *writer) insert(calls []*call.Call, now call.Time) {
	w.put(inserts, calls, func(values []any, c *call.Call) []any {
		return append(appendStanding(append(values, c.Seq, c.ID, c.Method, c.Keyed, c.Key, c.Group, c.Once, c.Request, c.Trace), c, now), c.Erased)
	})
}

func (w *writer) update(calls []*call.Call, now call.Time) {
	w.put(updates, calls, func(values []any, c *call.Call) []any { return appendStanding(append(values, c.Seq), c, now) })
}

// appendStanding appends the values of the columns from state to alarm, which change as a call goes its way.
func appendStanding(values []any, c *call.Call, now call.Time) []any {
	return append(values, int64(c.State), c.Revision, int64(c.Attempts), int64(c.Spent), c.Position,
		int64(c.Due), c.Suspect, c.Owner, int64(c.Finished), c.Encode(), lineOf(c), int64(c.Alarm(now)))
}

// lineOf is null for a call that is in no line, which keeps it out of the index of lines.
func lineOf(c *call.Call) driver.Value {
	if c.State.Final() || !c.Keyed {
		return nil
	}
	return c.Object()
}

const rowsPerStatement = 32

// A bulk is a statement in each of its sizes: for one row, for two, and so on.
type bulk struct {
	valuesPerRow int
	sizes        []string
}

func newBulk(before string, valuesPerRow int, after string) bulk {
	b := bulk{valuesPerRow: valuesPerRow}
	row := `(?` + strings.Repeat(`, ?`, valuesPerRow-1) + `)`
	for more := range rowsPerStatement {
		b.sizes = append(b.sizes, before+row+strings.Repeat(`, `+row, more)+after)
	}
	return b
}

// put stores calls, and keeps w.revisions up to date.
func (w *writer) put(statement bulk, calls []*call.Call, appendRow func([]any, *call.Call) []any) {
	for rows := range slices.Chunk(calls, rowsPerStatement) {
		values := make([]any, 0, statement.valuesPerRow*len(rows))
		for _, c := range rows {
			if values = appendRow(values, c); c.State == call.Running {
				w.revisions[c.Seq] = c.Revision
			} else {
				delete(w.revisions, c.Seq)
			}
		}
		w.exec(statement.sizes[len(rows)-1], values...)
	}
}
