package sqlite

import (
	"database/sql"
	"encoding/json"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// fill reads what a batch depends on. Nobody else writes, so nothing is ever busy.
func (w *writer) fill(snapshot *plan.Snapshot, batch *plan.Batch) {
	w.readEdited(snapshot, batch)
	w.readArrivals(snapshot, batch.Arrivals)
	w.countGroups(snapshot, batch.Uncounted())
	w.readLanes(snapshot, batch)
	for _, name := range batch.Subscribers() {
		w.query(func(row *sql.Rows) error {
			var cursor call.Cursor
			err := row.Scan(&cursor)
			snapshot.Cursors[name] = cursor
			return err
		}, `SELECT cursor FROM subscribers WHERE name = ?`, name)
	}
}

// readEdited finds the edited calls and their lines. Most are as the batch says
// and alone in line, so one statement first picks out those that are not.
func (w *writer) readEdited(snapshot *plan.Snapshot, batch *plan.Batch) {
	check, read := batch.Edited()
	for _, c := range read {
		w.countLine(snapshot, c)
	}
	objects := make([]string, len(check))
	for i, c := range check {
		if w.revisions[c.Seq] == c.Revision {
			snapshot.Calls[c.Seq], objects[i] = c, c.Object()
		} else {
			read = append(read, c)
		}
	}
	if len(check) > 0 {
		w.query(func(row *sql.Rows) error {
			var i int
			err := row.Scan(&i)
			read = append(read, check[i])
			return err
		}, `SELECT key FROM json_each(?) object WHERE (SELECT 1 FROM calls WHERE line = object.value LIMIT 1 OFFSET 1)`, toJSON(objects))
	}
	if len(read) == 0 {
		return
	}

	edited := make([]int64, len(batch.Edits))
	for i, edit := range batch.Edits {
		edited[i] = edit.Call.Seq
	}
	editedJSON := toJSON(edited)
	for _, c := range read {
		delete(snapshot.Calls, c.Seq)
		if stored := w.call(getBySeq, c.Seq); stored != nil {
			snapshot.Calls[c.Seq] = stored
		}
		if line := snapshot.Lines[c.Object()]; c.Keyed {
			line.Next = w.call(`
				SELECT `+store.Columns+` FROM calls
				WHERE line = ? AND seq NOT IN (SELECT value FROM json_each(?)) ORDER BY position LIMIT 1`, c.Object(), editedJSON)
			snapshot.Lines[c.Object()] = line
		}
	}
}

// readArrivals finds the line of each arrival, and the call that it repeats. Most
// keys are new, so one statement first picks out those that are not.
func (w *writer) readArrivals(snapshot *plan.Snapshot, arrivals []*call.Call) {
	if len(arrivals) == 0 {
		return
	}
	keys := make([]string, len(arrivals))
	for i, c := range arrivals {
		keys[i] = c.Key
	}
	w.query(func(row *sql.Rows) error {
		var i int
		if err := row.Scan(&i); err != nil {
			return err
		}
		c := arrivals[i]
		if w.countLine(snapshot, c); c.Once && snapshot.Originals[plan.OnceKeyOf(c)] == nil {
			snapshot.Originals[plan.OnceKeyOf(c)] = w.call(findOnce, c.Key, c.Method)
		}
		return w.err
	}, `SELECT key FROM json_each(?) arrival WHERE (SELECT 1 FROM calls WHERE key = arrival.value)`, toJSON(keys))
}

func (w *writer) countLine(snapshot *plan.Snapshot, c *call.Call) {
	object := c.Object()
	if line := snapshot.Lines[object]; c.Keyed && line.Length == 0 {
		w.query(func(row *sql.Rows) error { return row.Scan(&line.Length, &line.LastPosition) },
			`SELECT count(*), coalesce(max(position), 0) FROM calls WHERE line = ?`, object)
		snapshot.Lines[object] = line
	}
}

// toJSON makes one argument of many values, for json_each.
func toJSON[T string | int64](values []T) string {
	encoded, _ := json.Marshal(values) // These types always encode.
	return string(encoded)
}
