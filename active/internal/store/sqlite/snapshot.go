package sqlite

import (
	"database/sql"
	"encoding/json"
	"math"
	"slices"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

func (w *writer) heads(names []call.Name) map[call.Name]plan.Head {
	heads := make(map[call.Name]plan.Head, len(names))
	for _, name := range names {
		keep := func(row *sql.Rows) (err error) {
			heads[name], err = store.ScanHead(row)
			return err
		}
		if name.Method == "" {
			w.query(keep, `SELECT `+store.HeadColumns+bySeq, name.Seq)
		} else {
			w.query(keep, `SELECT `+store.HeadColumns+byKey, name.Key, name.Method)
		}
	}
	return heads
}

// fill reads what a batch depends on. Nobody else writes, so nothing is ever busy.
func (w *writer) fill(snapshot *plan.Snapshot, batch *plan.Batch) {
	w.readEdited(snapshot)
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

// lineQuery selects those calls in an object's line that meet a condition. Its once calls
// are found by their key, so that one which is alone in its line costs no index entry.
func lineQuery(object, key, condition string) string {
	where := ` WHERE line = ` + object + ` AND ` + condition
	return `
		SELECT seq, position FROM calls INDEXED BY calls_by_line` + where + ` AND once = 0 UNION ALL
		SELECT seq, position FROM calls INDEXED BY calls_by_key` + where + ` AND once = 1 AND key = ` + key
}

var (
	countLine  = `SELECT count(*), coalesce(max(position), 0) FROM (` + lineQuery(`?1`, `?2`, `true`) + `)`
	nextInLine = `
		SELECT ` + store.Columns + ` FROM calls WHERE seq = (
			SELECT seq FROM (` + lineQuery(`?1`, `?2`, `seq NOT IN (SELECT value FROM json_each(?3))`) + ` ORDER BY position LIMIT 1))`
	selectAccompanied = `
		SELECT wanted.key FROM json_each(?) wanted CROSS JOIN calls edited ON edited.seq = wanted.value
		WHERE EXISTS (` + lineQuery(`edited.line`, `edited.key`, `seq <> edited.seq`) + `)`
	// selectKnown picks from the keys of one method's arrivals. For once calls any stored call counts, and for others only one in line.
	selectKnown = `
		SELECT key FROM json_each(?1) arrival
		WHERE CASE WHEN ?2 THEN (SELECT 1 FROM calls WHERE key = arrival.value) ELSE EXISTS (` + lineQuery(`?3 || arrival.value`, `arrival.value`, `true`) + `) END`
)

// readEdited finds the edited calls and their lines. Most are alone in line, so one statement first picks out those that are not.
func (w *writer) readEdited(snapshot *plan.Snapshot) {
	edited := slices.Concat(snapshot.Check, snapshot.Read)
	var unread, all []int64
	for i, c := range edited {
		if all = append(all, c.Seq); i < len(snapshot.Check) && w.revisions[c.Seq] == c.Revision {
			snapshot.Calls[c.Seq] = c
		} else {
			unread = append(unread, c.Seq)
		}
	}
	var read, accompanied []*call.Call
	if unread != nil {
		w.query(collect(&read, math.MaxInt), getMany, toJSON(unread))
	}
	for _, c := range read {
		if snapshot.Calls[c.Seq] = c; c.State.Final() {
			accompanied = append(accompanied, c) // It may join a line, which only a search can tell.
		} else if c.Keyed {
			snapshot.Lines[c.Object()] = plan.Line{Length: 1, LastPosition: c.Position}
		}
	}
	doubtful := slices.DeleteFunc(slices.Clone(all), func(seq int64) bool {
		c := snapshot.Calls[seq]
		return c == nil || c.State.Final() || !mayHaveCompany(c, snapshot.Backlog)
	})
	if len(doubtful) > 0 {
		w.query(func(row *sql.Rows) error {
			var i int
			err := row.Scan(&i)
			accompanied = append(accompanied, snapshot.Calls[doubtful[i]])
			return err
		}, selectAccompanied, toJSON(doubtful))
	}
	if accompanied == nil {
		return
	}
	allJSON := toJSON(all)
	for _, c := range accompanied {
		if c.Keyed {
			line := w.countLine(c)
			line.Next = w.call(nextInLine, c.Object(), c.Key, allJSON)
			snapshot.Lines[c.Object()] = line
		}
	}
}

// mayHaveCompany reports whether any call is unfinished that could share a line with c. A call without
// a key has no line, the other calls of a once method all have other keys, and only the first of a line runs.
func mayHaveCompany(c *call.Call, backlog call.Tally) bool {
	for at, counts := range backlog {
		if c.State.Working() {
			counts.Running = 0
		}
		if c.Keyed && counts.Total() > 0 && (at.Method != c.Method || !c.Once) && call.ServiceOf(at.Method) == call.ServiceOf(c.Method) {
			return true
		}
	}
	return false
}

// readArrivals finds the line of each arrival, and the call that it repeats. Most lines
// are empty and most keys are new, so one statement for each method first picks out the rest.
func (w *writer) readArrivals(snapshot *plan.Snapshot, arrivals []*call.Call) {
	byMethod := map[string][]*call.Call{}
	for _, c := range arrivals {
		if c.Keyed {
			byMethod[c.Method] = append(byMethod[c.Method], c)
		}
	}
	for method, calls := range byMethod {
		keys := make([]string, len(calls))
		for i, c := range calls {
			keys[i] = c.Key
		}
		w.query(func(row *sql.Rows) error {
			var i int
			if err := row.Scan(&i); err != nil {
				return err
			}
			c := calls[i]
			if _, counted := snapshot.Lines[c.Object()]; !counted {
				snapshot.Lines[c.Object()] = w.countLine(c)
			}
			if c.Once && snapshot.Originals[plan.OnceKeyOf(c)] == nil {
				snapshot.Originals[plan.OnceKeyOf(c)] = w.call(findOnce, c.Key, c.Method)
			}
			return w.err
		}, selectKnown, toJSON(keys), calls[0].Once, call.ServiceOf(method))
	}
}

func (w *writer) countLine(c *call.Call) (line plan.Line) {
	w.query(func(row *sql.Rows) error { return row.Scan(&line.Length, &line.LastPosition) }, countLine, c.Object(), c.Key)
	return line
}

// toJSON makes one argument of many values, for json_each.
func toJSON[T string | int64](values []T) string {
	encoded, _ := json.Marshal(values) // These types always encode.
	return string(encoded)
}
