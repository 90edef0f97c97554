package sqlite

import (
	"context"
	"database/sql"
	"iter"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	fromWaiting = ` FROM calls INDEXED BY calls_in_turn WHERE finished = 0 AND state <> 2 `
	fromLane    = fromWaiting + `AND method = ? AND ` + store.LaneKind + ` = ? `

	selectHeads = `SELECT grp, due` + fromLane + `AND grp >= ? ORDER BY grp, due`
	selectTurn  = `SELECT ` + store.Columns + fromLane + `AND grp = ? ORDER BY due, seq LIMIT ? + 0`
	countGroup  = `SELECT count(*) FROM (SELECT 1` + fromWaiting + `AND method = ? AND ` + store.LaneKind + ` IN (0, 1, 2, 3) AND grp = ? LIMIT ? + 0)`
)

// readLanes finds the calls whose turn it is.
func (w *writer) readLanes(snapshot *plan.Snapshot, batch *plan.Batch) {
	if len(batch.Workers) == 0 {
		return
	}
	w.query(func(row *sql.Rows) error { return row.Scan(&snapshot.Halted) }, `SELECT paused OR limits_tag <> ? FROM settings`, batch.Limits.Tag())
	if snapshot.Halted {
		return
	}
	for _, method := range batch.Metered() {
		meter := plan.Meter{Running: w.running(method), At: snapshot.Now}
		w.query(func(row *sql.Rows) error { return row.Scan(&meter.NextStart) }, `SELECT next_start FROM rates WHERE method = ?`, method)
		snapshot.Meters[method] = meter
	}
	for _, reading := range batch.Readings(snapshot) {
		if mayHoldCalls(reading.Kind, snapshot.Backlog[reading.Method]) {
			snapshot.Ready[reading.Lane] = w.readLane(reading, batch.LaneBytes)
		}
	}
}

// mayHoldCalls saves most commits most of their queries.
func mayHoldCalls(kind plan.Kind, counts call.Counts) bool {
	return (kind != plan.Retries && counts.Queued > 0) || (kind != plan.Fresh && counts.Retrying > 0)
}

func (w *writer) readLane(reading plan.Reading, bytes int) []plan.Turn {
	turns := reading.Turns(func(from string) iter.Seq2[string, call.Time] { return w.heads(reading.Lane, from) })
	for i := range turns {
		turn := &turns[i]
		w.query(collect(&turn.Calls, bytes), selectTurn, reading.Method, int64(reading.Kind), turn.Group, turn.Depth)
		for _, c := range turn.Calls {
			bytes -= c.Size()
		}
		if bytes <= 0 {
			break
		}
	}
	return turns
}

// heads reads along the index while each group has one call, and otherwise jumps to the next group.
func (w *writer) heads(lane plan.Lane, from string) iter.Seq2[string, call.Time] {
	return func(yield func(string, call.Time) bool) {
		for jump := true; jump; {
			jump = false
			w.query(func(row *sql.Rows) error {
				var group string
				var due call.Time
				if err := row.Scan(&group, &due); err != nil {
					return err
				}
				if jump = group < from; jump || !yield(group, due) {
					return errEnough
				}
				from = plan.NameAfter(group)
				return nil
			}, selectHeads, lane.Method, int64(lane.Kind), from)
		}
	}
}

// running counts a method's running calls by group.
func (w *writer) running(method string) map[string]int {
	running := map[string]int{}
	w.query(func(row *sql.Rows) error {
		var group string
		var count int
		err := row.Scan(&group, &count)
		running[group] = count
		return err
	}, `SELECT grp, count(*) FROM calls INDEXED BY calls_by_state WHERE state = 2 AND method = ? GROUP BY grp`, method)
	return running
}

func (w *writer) countGroups(snapshot *plan.Snapshot, groups map[plan.Group]int64) {
	running := map[string]map[string]int{}
	for group, enough := range groups {
		if running[group.Method] == nil {
			running[group.Method] = w.running(group.Method)
		}
		var waiting int64
		w.query(func(row *sql.Rows) error { return row.Scan(&waiting) }, countGroup, group.Method, group.Name, enough)
		snapshot.Unfinished[group] = waiting + int64(running[group.Method][group.Name])
	}
}

// Backlogs implements store.Store.
func (s *Store) Backlogs(ctx context.Context, method string, n int) (backlogs []store.Backlog, err error) {
	err = s.slowQuery(ctx, s.readers, `
		SELECT grp, count(*)`+fromWaiting+`AND method = ? AND `+store.LaneKind+` IN (0, 1, 2) GROUP BY grp ORDER BY 2 DESC, 1 LIMIT ?`,
		[]any{method, n}, func(row *sql.Rows) error {
			var backlog store.Backlog
			err := row.Scan(&backlog.Group, &backlog.Calls)
			backlogs = append(backlogs, backlog)
			return err
		})
	return backlogs, err
}
