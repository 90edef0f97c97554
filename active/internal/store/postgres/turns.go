package postgres

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	fromLane  = ` FROM orderd_live WHERE state <> 2 AND method = lane_method AND backend = lane_backend AND ` + store.LaneKind + ` = lane_kind `
	fromFront = fromLane + `AND due >= front `
	// fromBackend needs a row called tally, and is followed by a condition on the state.
	fromBackend = ` FROM orderd_live WHERE state <> 2 AND method || ' ' || backend = tally.method || ' ' || tally.backend AND `
	inTurnOrder = ` ORDER BY grp, due, seq + 0 `
)

// selectTurns is plan.Reading.Turns, for a lane whose reading is in the columns of
// readLanes. It passes over a group whose calls other transactions have all locked.
// The rows are made only as they are needed, so the limit ends the walk.
const selectTurns = `
	SELECT new_lap, turn_group, CASE turn_group WHEN '' THEN room ELSE least(room, (wanted - 1) / count(*) OVER () + 1) END AS depth FROM (
		SELECT new_lap, turn_group, room FROM (VALUES (false, place), (true, '')) lap(new_lap, first),
		LATERAL (
			WITH RECURSIVE heads(turn_group, head_due, seen) AS (
				(SELECT grp, due, 1` + fromFront + `AND grp >= first AND (new_lap OR lap_start > 0)` + inTurnOrder + `LIMIT 1)
				UNION ALL
				SELECT grp, due, seen + 1 FROM heads, LATERAL (SELECT grp, due` + fromFront + `AND grp > turn_group` + inTurnOrder + `LIMIT 1) next)
			SELECT turn_group, coalesce(((SELECT jsonb_object($9::text[])) ->> (number || ' ' || turn_group))::bigint, others) AS room
			FROM heads
			WHERE (turn_group >= place AND head_due <= lap_start) <> new_lap OR (NOT new_lap AND seen > $10::integer)) head,
		LATERAL (SELECT` + fromFront + `AND grp = turn_group AND room > 0` + inTurnOrder + `LIMIT 1 FOR UPDATE SKIP LOCKED) free
		LIMIT wanted) turns`

// findDue finds those of the snapshot's lanes that hold a call. While nothing may start, it marks the
// snapshot as halted and finds none, so that a paused pool accepts calls without reading its backlog.
func (s *script) findDue(found *[]plan.Lane, snapshot *plan.Snapshot, batch *plan.Batch, f *fronts) {
	if lanes := snapshot.Lanes(); len(lanes) > 0 {
		// OFFSET 0 makes PostgreSQL evaluate halted only once, so that the two columns agree.
		s.Queue(`SELECT halted, CASE WHEN NOT halted THEN ARRAY(`+selectDue+`) END FROM (SELECT `+halted+` AS halted OFFSET 0) pool`, dueArgs(batch, lanes, f)...).
			QueryRow(func(row pgx.Row) error {
				// The snapshot stays halted even if the lease is renewed before it ends.
				// Otherwise new calls would start ahead of those in the unread lanes.
				var haltedNow bool
				var numbers []int
				err := row.Scan(&haltedNow, &numbers)
				snapshot.Halted, *found = snapshot.Halted || haltedNow, column(numbers, func(number int) plan.Lane { return lanes[number-1] })
				return err
			})
	}
}

// selectDue selects the number of each lane in dueArgs that holds a call.
const selectDue = `
	SELECT number FROM unnest($3::text[], $4::text[], $5::integer[], $6::bigint[]) WITH ORDINALITY lane(lane_method, lane_backend, lane_kind, front, number),
	LATERAL (SELECT` + fromFront + inTurnOrder + `LIMIT 1) head`

// dueArgs returns the arguments of halted and selectDue, followed by more.
func dueArgs(batch *plan.Batch, lanes []plan.Lane, f *fronts, more ...any) []any {
	return append([]any{
		batch.Claimant.Owner, batch.Limits.Tag(),
		column(lanes, func(lane plan.Lane) string { return lane.Method }),
		column(lanes, func(lane plan.Lane) string { return lane.Name }),
		column(lanes, func(lane plan.Lane) int32 { return int32(lane.Kind) }),
		column(lanes, f.ofLane),
	}, more...)
}

// readLanes locks the calls whose turn it is.
//
// A locked row is the latest version, but its request is read as of the start of
// the statement. So a call that has changed since then is left out, lest it run
// with the request from before an amendment.
//
// It does not check the lease. One that lapsed only for this statement would make
// the lanes look empty in a snapshot that is not halted.
func (s *script) readLanes(snapshot *plan.Snapshot, batch *plan.Batch, lanes []plan.Lane, f *fronts) {
	readings := batch.Readings(snapshot, lanes)
	if len(readings) == 0 {
		return
	}
	var rooms []string // Keys and values in turn. JSON has escapes that only a UTF8 database can read.
	var others []int
	for i, reading := range readings {
		usual, exceptions := reading.Table()
		others = append(others, usual)
		for group, room := range exceptions {
			rooms = append(rooms, strconv.Itoa(i+1)+" "+group, strconv.Itoa(room))
		}
	}
	s.each(func(row pgx.Rows) error {
		var number int
		var turn plan.Turn
		c, err := store.ScanCall(row, &number, &turn.Group, &turn.NewLap, &turn.Depth)
		if err != nil {
			return err
		}
		lane := readings[number-1].Lane
		turns := snapshot.Ready[lane]
		if last := len(turns) - 1; last < 0 || turns[last].Group != turn.Group || turns[last].NewLap != turn.NewLap {
			turns = append(turns, turn)
		}
		turns[len(turns)-1].Calls = append(turns[len(turns)-1].Calls, c)
		snapshot.Ready[lane] = turns
		return nil
	}, `
		SELECT `+store.Columns+`, number, turn_group, new_lap, depth
		FROM unnest($3::text[], $4::integer[], $5::bigint[], $6::text[], $7::bigint[], $8::bigint[], $11::text[], $12::bigint[], $13::bigint[])
			WITH ORDINALITY lane(lane_method, lane_kind, wanted, place, lap_start, others, lane_backend, front, most, number),
		LATERAL (
			SELECT *, `+bytesBefore(``)+` FROM (`+selectTurns+`) turn,
			LATERAL (
				SELECT seq AS claimed, state, revision, attempts, spent, position, due, suspect, owner, 0::bigint AS finished, detail, backend, priority
				`+fromFront+`AND grp = turn_group`+inTurnOrder+`LIMIT depth FOR UPDATE SKIP LOCKED) live,
			LATERAL (SELECT * FROM orderd_calls WHERE seq = claimed LIMIT 1) call
			WHERE revision = (SELECT revision FROM orderd_live WHERE seq = claimed) LIMIT most) sized
		WHERE NOT `+haltedBySettings+` AND bytes_before < $1::bigint`,
		max(batch.ReadBytes, 1), batch.Limits.Tag(),
		column(readings, func(r plan.Reading) string { return r.Method }),
		column(readings, func(r plan.Reading) int32 { return int32(r.Kind) }),
		column(readings, func(r plan.Reading) int64 { return int64(r.Total) }),
		column(readings, func(r plan.Reading) string { return r.From }),
		column(readings, func(r plan.Reading) int64 { return int64(r.LapStart) }),
		others, rooms, plan.LapPatience, column(readings, func(r plan.Reading) string { return r.Name }),
		column(readings, func(r plan.Reading) int64 { return f.ofLane(r.Lane) }), column(readings, plan.Reading.Most))
}

// readMeters locks the meters that it can, and then reads those. It takes two
// statements, since a statement does not see what was committed after it began.
func (s *script) readMeters(snapshot *plan.Snapshot, metered []call.Backend) {
	for _, at := range metered {
		var locked bool
		s.Queue(`SELECT pg_try_advisory_xact_lock(`+meterLock+`) FROM (SELECT $1::text AS metered) name`, at.String()).
			QueryRow(func(row pgx.Row) error { return row.Scan(&locked) })
		s.Queue(`
			SELECT coalesce(json_object_agg(grp, count), '{}'), coalesce((SELECT next_start FROM orderd_rates WHERE method = $1::text), 0), `+clock+`
			FROM (SELECT grp, count(*) FROM orderd_live WHERE state IN (2, -3) AND method = $2::text AND $3::text IN ('', backend) GROUP BY grp) running`,
			at.String(), at.Method, at.Name,
		).QueryRow(func(row pgx.Row) error {
			var meter plan.Meter
			err := row.Scan(&meter.Running, &meter.NextStart, &meter.At)
			if locked {
				snapshot.Meters[at] = meter
			}
			return err
		})
	}
}

func (s *script) countGroups(snapshot *plan.Snapshot, enough map[plan.Group]int64) {
	if len(enough) == 0 {
		return
	}
	groups := slices.Collect(maps.Keys(enough))
	s.each(func(row pgx.Rows) error {
		var group plan.Group
		var count int64
		err := row.Scan(&group.Method, &group.Name, &count)
		snapshot.Unfinished[group] = count
		return err
	}, `
		WITH running AS MATERIALIZED (SELECT method, grp, count(*) FROM orderd_live WHERE state = 2 AND method = ANY($1::text[]) GROUP BY method, grp)
		SELECT lane_method, name, coalesce(running.count, 0) + (
			SELECT count(*) FROM (
				SELECT FROM (SELECT DISTINCT backend FROM orderd_tallies WHERE method = lane_method) backends(lane_backend),
					generate_series(-2, 3) lane_kind, LATERAL (SELECT`+fromLane+`AND grp = name`+inTurnOrder+`LIMIT enough) lane
				LIMIT enough) waiting)
		FROM unnest($1::text[], $2::text[], $3::bigint[]) wanted(lane_method, name, enough)
		LEFT JOIN running ON method = lane_method AND grp = name`,
		column(groups, func(g plan.Group) string { return g.Method }),
		column(groups, func(g plan.Group) string { return g.Name }),
		column(groups, func(g plan.Group) int64 { return enough[g] }))
}

// Backlogs implements store.Store. It has no timeout, as a backlog makes it slow.
func (s *Store) Backlogs(ctx context.Context, method string, n int) (backlogs []store.Backlog, err error) {
	err = s.turns.Take(ctx, func() (err error) {
		rows, _ := s.readers.Query(ctx, `
		SELECT grp, count(*) FROM orderd_live WHERE state <> 2 AND method = $1::text AND `+store.LaneKind+` < 3 AND grp <> ''
		GROUP BY grp ORDER BY 2 DESC, 1 LIMIT $2::bigint`, method, n)
		backlogs, err = pgx.CollectRows(rows, pgx.RowToStructByPos[store.Backlog])
		return err
	})
	return backlogs, err
}
