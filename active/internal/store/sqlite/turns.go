package sqlite

import (
	"context"
	"database/sql"
	"iter"
	"slices"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	// queue is call.Queue, spelled as the index of turns has it.
	queue = `(CASE WHEN newcomer THEN '' ELSE grp END)`

	fromWaiting = ` FROM calls INDEXED BY calls_in_turn WHERE finished = 0 AND state <> 2 `
	fromLane    = fromWaiting + `AND method = ? AND backend = ? AND ` + store.LaneKind + ` = ? `
	// fromBackend is followed by a condition on the state.
	fromBackend = ` FROM calls INDEXED BY calls_by_backend WHERE finished = 0 AND state <> 2 AND method = +?1 AND backend = +?2 AND `

	selectTurn  = `SELECT ` + store.Columns + fromLane + `AND ` + queue + ` = ? ORDER BY due, seq LIMIT ? + 0`
	selectKinds = `
		SELECT column1 FROM (VALUES (-2), (-1), (0), (1), (2))
		WHERE (SELECT 1` + fromWaiting + `AND method = +?1 AND backend = +?2 AND ` + store.LaneKind + ` = column1)`
	countGroup = `
		SELECT count(*) FROM (
			SELECT 1` + fromWaiting + `AND method = ? AND backend IN (SELECT value FROM json_each(?))
				AND ` + store.LaneKind + ` IN (-2, -1, 0, 1, 2, 3) AND ` + queue + ` = ? LIMIT ? + 0)`
)

// selectHeads hops from group to group, and finds the first call of each. SQLite
// makes its rows only as they are read. The plus signs hide the values from its planner,
// which would otherwise compile the statement anew at each use.
const (
	fromHeadsLane = fromWaiting + `AND method = +?1 AND backend = +?2 AND ` + store.LaneKind + ` = +?3 `
	firstInTurn   = ` ORDER BY ` + queue + `, due LIMIT 1`
	selectHeads   = `
		WITH RECURSIVE heads(name, since, head) AS (
			SELECT ` + queue + `, due, seq FROM calls WHERE seq = (SELECT seq` + fromHeadsLane + `AND ` + queue + ` >= +?4` + firstInTurn + `)
			UNION ALL
			SELECT ` + queue + `, due, seq FROM heads CROSS JOIN calls ON seq = (SELECT seq` + fromHeadsLane + `AND ` + queue + ` > name` + firstInTurn + `))
		SELECT * FROM heads`
)

// readLanes finds the calls whose turn it is.
func (w *writer) readLanes(snapshot *plan.Snapshot, batch *plan.Batch) {
	if batch.Offers == nil {
		return
	}
	w.query(func(row *sql.Rows) error { return row.Scan(&snapshot.Halted) }, `SELECT paused OR limits_tag <> ? FROM settings`, batch.Limits.Tag())
	if snapshot.Halted {
		return
	}
	for _, at := range batch.Metered(snapshot) {
		meter := plan.Meter{Running: w.running(at, `(2, -3)`), At: snapshot.Now}
		w.query(func(row *sql.Rows) error { return row.Scan(&meter.NextStart) }, `SELECT next_start FROM rates WHERE method = ?`, at.String())
		snapshot.Meters[at] = meter
	}
	var lanes []plan.Lane
	for at, offer := range snapshot.Offers {
		if offer != nil && snapshot.Backlog[at].Claimable() > 0 {
			w.query(func(row *sql.Rows) error {
				lanes = append(lanes, plan.Lane{Backend: at})
				return row.Scan(&lanes[len(lanes)-1].Kind)
			}, selectKinds, at.Method, at.Name)
		}
	}
	for _, reading := range batch.Readings(snapshot, lanes) {
		snapshot.Ready[reading.Lane] = w.readLane(reading, batch.ReadBytes)
	}
}

func (w *writer) readLane(reading plan.Reading, bytes int) []plan.Turn {
	heads := map[string]int64{}
	turns := reading.Turns(func(from string) iter.Seq2[string, call.Time] { return w.fronts(reading.Lane, from, heads) })
	// When many groups wait, each gets one call, and one statement can read them all.
	if len(turns) > 0 && !slices.ContainsFunc(turns, func(turn plan.Turn) bool { return turn.Depth > 1 }) {
		seqs := make([]int64, len(turns))
		for i, turn := range turns {
			seqs[i] = heads[turn.Group]
		}
		var calls []*call.Call
		w.query(collect(&calls, bytes), getMany, toJSON(seqs))
		for i := range calls {
			turns[i].Calls = calls[i : i+1]
		}
		return turns
	}
	most := reading.Most()
	for i := range turns {
		turn := &turns[i]
		w.query(collect(&turn.Calls, bytes), selectTurn, reading.Method, reading.Name, int64(reading.Kind), turn.Group, turn.Depth)
		for _, c := range turn.Calls {
			bytes -= c.Size()
		}
		if most -= len(turn.Calls); bytes <= 0 || most <= 0 {
			break
		}
	}
	return turns
}

// fronts yields a lane's groups from a name on, and notes the first call of each in seqs.
func (w *writer) fronts(lane plan.Lane, from string, seqs map[string]int64) iter.Seq2[string, call.Time] {
	return func(yield func(string, call.Time) bool) {
		w.query(func(row *sql.Rows) error {
			var group string
			var due, seq int64
			if err := row.Scan(&group, &due, &seq); err != nil {
				return err
			}
			if seqs[group] = seq; !yield(group, call.Time(due)) {
				return errEnough
			}
			return nil
		}, selectHeads, lane.Method, lane.Name, int64(lane.Kind), from)
	}
}

// running counts by group the calls of a backend or a whole method that are in some states.
func (w *writer) running(at call.Backend, states string) map[string]int {
	running := map[string]int{}
	w.query(func(row *sql.Rows) error {
		var group string
		var count int
		err := row.Scan(&group, &count)
		running[group] = count
		return err
	}, `SELECT grp, count(*) FROM calls INDEXED BY calls_by_state WHERE state IN `+states+` AND method = ? AND ? IN ('', backend) GROUP BY grp`, at.Method, at.Name)
	return running
}

func (w *writer) countGroups(snapshot *plan.Snapshot, groups map[plan.Group]int64) {
	running, backends := map[string]map[string]int{}, map[string]string{}
	for group, enough := range groups {
		if running[group.Method] == nil {
			var names []string
			for at := range snapshot.Backlog {
				if at.Method == group.Method {
					names = append(names, at.Name)
				}
			}
			running[group.Method], backends[group.Method] = w.running(call.Backend{Method: group.Method}, `(2)`), toJSON(names)
		}
		var waiting int64
		w.query(func(row *sql.Rows) error { return row.Scan(&waiting) }, countGroup, group.Method, backends[group.Method], group.Name, enough)
		snapshot.Unfinished[group] = waiting + int64(running[group.Method][group.Name])
	}
}

// Backlogs implements store.Store.
func (s *Store) Backlogs(ctx context.Context, method string, n int) (backlogs []store.Backlog, err error) {
	err = s.query(ctx, `
		SELECT `+queue+`, count(*)`+fromWaiting+`AND method = ? AND `+store.LaneKind+` < 3 AND `+queue+` <> '' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?`,
		[]any{method, n}, func(row *sql.Rows) error {
			var backlog store.Backlog
			err := row.Scan(&backlog.Group, &backlog.Calls)
			backlogs = append(backlogs, backlog)
			return err
		})
	return backlogs, err
}
