package postgres

import (
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/store"
)

// The statements here find their rows with = ANY and their values by array
// position. A join with unnest could be planned the other way round.

// standing is the arrays $1 to $7 of the statements that write where calls stand.
func standing(calls []*store.Call, more ...any) []any {
	return append([]any{
		column(calls, func(c *store.Call) int64 { return c.Seq }),
		column(calls, func(c *store.Call) int64 { return c.Revision }),
		column(calls, func(c *store.Call) int16 { return int16(c.State) }),
		column(calls, func(c *store.Call) int32 { return c.Attempts }),
		column(calls, func(c *store.Call) int32 { return c.Spent }),
		column(calls, func(c *store.Call) bool { return c.Suspect }),
		column(calls, (*store.Call).Encode),
	}, more...)
}

const (
	standingColumns = `seq, revision, state, attempts, spent, suspect, detail`
	standingArrays  = `$1::bigint[], $2::bigint[], $3::smallint[], $4::integer[], $5::integer[], $6::boolean[], $7::bytea[]`
	standingAtI     = `($1::bigint[])[i], ($2::bigint[])[i], ($3::smallint[])[i], ($4::integer[])[i], ($5::integer[])[i], ($6::boolean[])[i], ($7::bytea[])[i]`
	// precedes is the fence: it matches the rows whose next revisions are in $1 and $2.
	precedes = `seq = ANY($1::bigint[]) AND revision + 1 = ($2::bigint[])[array_position($1::bigint[], seq)]`
)

func dueOf(c *store.Call) int64      { return int64(c.Due) }
func finishedOf(c *store.Call) int64 { return int64(c.Finished) }
func positionOf(c *store.Call) int64 { return c.Position }
func ownerOf(c *store.Call) string   { return c.Owner }
func methodOf(c *store.Call) string  { return c.Method }
func onceOf(c *store.Call) bool      { return c.Once }

// apply stores changes, and notes which of them met their revision.
func (s *script) apply(changes []store.Change, now store.Time, applied []bool) {
	var updated, finished, reopened []*store.Call
	for _, change := range changes {
		switch {
		case change.Finishes():
			finished = append(finished, change.New)
		case change.Reopens():
			reopened = append(reopened, change.New)
		default:
			updated = append(updated, change.New)
		}
	}
	note := func(row pgx.Rows) error {
		var seq int64
		if err := row.Scan(&seq); err != nil {
			return err
		}
		applied[slices.IndexFunc(changes, func(change store.Change) bool { return change.New.Seq == seq })] = true
		return nil
	}
	if updated != nil {
		s.each(note, updateLive+` RETURNING seq`, updateArgs(updated)...)
	}
	if finished != nil {
		s.finish(finished, now, note)
	}
	for _, call := range reopened { // one by one, as each takes the next place in its line
		s.each(note, `
			WITH outcome AS (DELETE FROM orderd_outcomes WHERE seq = $1::bigint AND revision + 1 = $2::bigint RETURNING *)
			INSERT INTO orderd_live (`+standingColumns+`, method, line, owner, position, due)
			SELECT seq, revision + 1, 1, attempts, 0, suspect, $3::bytea, method, nullif($4::text, ''), '',
				coalesce(last, 0) + 1, CASE WHEN last IS NULL THEN $5::bigint ELSE 0 END
			FROM outcome, (SELECT max(position) AS last FROM orderd_live WHERE line = $4::text) ahead
			RETURNING seq`, call.Seq, call.Revision, call.Encode(), call.Object(), dueOf(call))
	}
}

const updateLive = `
	UPDATE orderd_live SET (` + standingColumns + `, due, owner) =
		(SELECT ` + standingAtI + `, ($8::bigint[])[i], ($9::text[])[i] FROM array_position($1::bigint[], seq) i)
	WHERE ` + precedes

func updateArgs(calls []*store.Call) []any {
	return standing(calls, column(calls, dueOf), column(calls, ownerOf))
}

// update stores the next revisions of calls that this transaction has locked.
func (s *script) update(calls []*store.Call) {
	if len(calls) > 0 {
		s.Queue(updateLive, updateArgs(calls)...)
	}
}

// finish moves calls out of their lines, and makes the new head of each due.
func (s *script) finish(calls []*store.Call, now store.Time, note func(pgx.Rows) error) {
	s.each(note, `
		WITH live AS (DELETE FROM orderd_live WHERE `+precedes+` RETURNING seq, method, position)
		INSERT INTO orderd_outcomes (`+standingColumns+`, finished, once, method, position)
		SELECT `+standingAtI+`, ($8::bigint[])[i], ($9::boolean[])[i], method, position
		FROM live, array_position($1::bigint[], seq) i
		RETURNING seq`, standing(calls, column(calls, finishedOf), column(calls, onceOf))...)
	s.Queue(`
		UPDATE orderd_live SET due = $2::bigint
		WHERE due = 0 AND owner = '' AND seq = ANY(ARRAY(
			SELECT (SELECT seq FROM orderd_live WHERE line = object ORDER BY position LIMIT 1) FROM unnest($1::text[]) object))`,
		column(calls, (*store.Call).Object), int64(now))
}

// insert stores new calls, and the change in the counts.
func (s *script) insert(calls []*store.Call, tally store.Tally) {
	if len(calls) > 0 {
		s.Queue(`
			INSERT INTO orderd_calls (seq, id, method, keyed, key, grp, once, request, trace)
			SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::boolean[], $5::text[], $6::text[], $7::boolean[], $8::bytea[], $9::text[])`,
			column(calls, func(c *store.Call) int64 { return c.Seq }),
			column(calls, func(c *store.Call) string { return c.ID }),
			column(calls, methodOf),
			column(calls, func(c *store.Call) bool { return c.Keyed }),
			column(calls, func(c *store.Call) string { return c.Key }),
			column(calls, func(c *store.Call) string { return c.Group }),
			column(calls, onceOf),
			column(calls, func(c *store.Call) []byte { return c.Request }),
			column(calls, func(c *store.Call) string { return c.Trace }))
	}
	var live, finished []*store.Call
	for _, call := range calls {
		if call.State.Final() {
			finished = append(finished, call)
		} else {
			live = append(live, call)
		}
	}
	if live != nil {
		s.Queue(`
			INSERT INTO orderd_live (`+standingColumns+`, method, position, due, owner, line)
			SELECT `+standingColumns+`, method, position, due, owner, nullif(line, '')
			FROM unnest(`+standingArrays+`, $8::text[], $9::bigint[], $10::bigint[], $11::text[], $12::text[])
				call(`+standingColumns+`, method, position, due, owner, line)`,
			standing(live, column(live, methodOf), column(live, positionOf), column(live, dueOf), column(live, ownerOf), column(live, (*store.Call).Object))...)
	}
	if finished != nil {
		s.Queue(`
			INSERT INTO orderd_outcomes (`+standingColumns+`, method, position, finished, once)
			SELECT * FROM unnest(`+standingArrays+`, $8::text[], $9::bigint[], $10::bigint[], $11::boolean[])`,
			standing(finished, column(finished, methodOf), column(finished, positionOf), column(finished, finishedOf), column(finished, onceOf))...)
	}
	for method, counts := range tally {
		if counts != (store.Counts{}) || finished != nil { // even zeros name the method
			s.Queue(`INSERT INTO orderd_tallies (method, queued, running, retrying) VALUES ($1::text, $2::bigint, $3::bigint, $4::bigint)`,
				method, counts.Queued, counts.Running, counts.Retrying)
		}
	}
}
