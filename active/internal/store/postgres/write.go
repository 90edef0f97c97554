package postgres

import (
	"bytes"
	"maps"
	"slices"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// execute adds the statements that store a plan. Its rows are locked, so they
// need no condition but guessHolds.
//
// The statements find their rows with = ANY and their values by array position.
// PostgreSQL might plan a join with unnest as a scan of the table.
func (s *script) execute(writes plan.Writes) {
	// A call has a row in orderd_live or in orderd_outcomes. One that is and stays
	// unfinished is updated in place; any other loses its row and gets a new one.
	var inPlace, rewritten, erased, wasLive, wasFinished, live, finished []*call.Call
	place := func(c *call.Call) {
		if c.State.Final() {
			finished = append(finished, c)
		} else {
			live = append(live, c)
		}
	}
	for _, update := range writes.Updates {
		if update.Erases() {
			erased = append(erased, update.New)
		}
		if update.Erases() || !bytes.Equal(update.Old.Request, update.New.Request) {
			rewritten = append(rewritten, update.New)
		}
		switch {
		case update.Old.State.Final():
			wasFinished = append(wasFinished, update.Old)
			place(update.New)
		case update.New.State.Final():
			wasLive = append(wasLive, update.Old)
			place(update.New)
		default:
			inPlace = append(inPlace, update.New)
		}
	}
	for _, c := range writes.Inserts {
		place(c)
	}

	s.delete(`orderd_live`, wasLive)
	s.delete(`orderd_outcomes`, wasFinished)
	s.updateLive(inPlace, writes.Now)
	s.updateCalls(rewritten)
	s.audit(writes.Audit)
	if len(erased) > 0 {
		s.Queue(`UPDATE orderd_audit SET note = '' WHERE key = ANY($1::text[]) AND note <> '' AND seq + 0 <> 0 AND NOT erasure AND `+guessHolds, column(erased, keyOf))
	}
	s.insertCalls(writes.Inserts)
	s.insertLive(live, writes.Now)
	s.insertOutcomes(finished)
	// A method whose calls are all finished still needs a row, for lists to find it by.
	s.insertTallies(writes.Tally, len(finished) > len(wasLive)+len(wasFinished))
	if len(writes.Events) > 0 {
		s.Queue(`INSERT INTO orderd_unpublished (time, events) SELECT $1::bigint, $2::bytea WHERE `+guessHolds, int64(writes.Now), call.EncodeEvents(writes.Events))
	}
	for name, cursor := range writes.Cursors {
		s.Queue(`UPDATE orderd_subscribers SET cursor = $2::text WHERE name = $1::text AND `+guessHolds, name, string(cursor))
	}
	for at, next := range writes.NextStarts {
		s.Queue(`INSERT INTO orderd_rates SELECT $1::text, $2::bigint WHERE `+guessHolds+` ON CONFLICT (method) DO UPDATE SET next_start = $2::bigint`, at.String(), int64(next))
	}
	if writes.Barrier {
		s.Queue(barrier)
	}
}

func (s *script) insertTallies(tally call.Tally, evenZeros bool) {
	changed := slices.DeleteFunc(slices.Collect(maps.Keys(tally)), func(at call.Backend) bool { return tally[at] == call.Counts{} && !evenZeros })
	counts := func(of func(call.Counts) int64) []int64 {
		return column(changed, func(at call.Backend) int64 { return of(tally[at]) })
	}
	if len(changed) > 0 {
		s.Queue(`
			INSERT INTO orderd_tallies (`+tallyColumns+`)
			SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[]) WHERE `+guessHolds,
			column(changed, func(at call.Backend) string { return at.Method }), column(changed, func(at call.Backend) string { return at.Name }),
			counts(func(c call.Counts) int64 { return c.Queued }), counts(func(c call.Counts) int64 { return c.Running }),
			counts(func(c call.Counts) int64 { return c.Retrying }), counts(func(c call.Counts) int64 { return c.Scheduled }),
			counts(func(c call.Counts) int64 { return c.Awaiting }))
	}
}

func (s *script) delete(table string, calls []*call.Call) {
	if len(calls) > 0 {
		s.Queue(`DELETE FROM `+table+` WHERE seq = ANY($1::bigint[]) AND `+guessHolds, column(calls, seqOf))
	}
}

func (s *script) updateLive(calls []*call.Call, now call.Time) {
	if len(calls) > 0 {
		s.Queue(`
			UPDATE orderd_live SET (`+standingColumns+`, due, owner, alarm, grp) = (
				SELECT seq, ($2::bigint[])[i], ($3::smallint[])[i], ($4::integer[])[i], ($5::integer[])[i], ($6::boolean[])[i],
					($7::bytea[])[i], ($8::bigint[])[i], ($9::text[])[i], ($10::smallint[])[i],
					($11::bigint[])[i], ($12::text[])[i], ($13::bigint[])[i], ($14::text[])[i]
				FROM array_position($1::bigint[], seq) i)
			WHERE seq = ANY($1::bigint[]) AND `+guessHolds, standing(calls, column(calls, dueOf), column(calls, ownerOf), alarms(calls, now), column(calls, (*call.Call).Queue))...)
	}
}

func (s *script) updateCalls(calls []*call.Call) {
	if len(calls) > 0 {
		s.Queue(`
			UPDATE orderd_calls SET (request, grp, trace, person) = (
				SELECT ($2::bytea[])[i], ($3::text[])[i], ($4::text[])[i], ($5::text[])[i] FROM array_position($1::bigint[], seq) i)
			WHERE seq = ANY($1::bigint[]) AND `+guessHolds,
			column(calls, seqOf), column(calls, requestOf), column(calls, groupOf), column(calls, traceOf), column(calls, personOf))
	}
}

func (s *script) insertCalls(calls []*call.Call) {
	if len(calls) > 0 {
		s.Queue(`
			INSERT INTO orderd_calls (seq, id, method, keyed, key, grp, once, request, trace, person)
			SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::boolean[], $5::text[], $6::text[], $7::boolean[], $8::bytea[], $9::text[], $10::text[])
			WHERE `+guessHolds,
			column(calls, seqOf),
			column(calls, func(c *call.Call) string { return c.ID }),
			column(calls, methodOf),
			column(calls, func(c *call.Call) bool { return c.Keyed }),
			column(calls, keyOf),
			column(calls, groupOf),
			column(calls, onceOf),
			column(calls, requestOf),
			column(calls, traceOf),
			column(calls, personOf))
	}
}

func (s *script) insertLive(calls []*call.Call, now call.Time) {
	if len(calls) > 0 {
		s.Queue(`
			INSERT INTO orderd_live (`+standingColumns+`, method, due, owner, line, alarm, grp)
			SELECT `+standingColumns+`, method, due, owner, nullif(line, ''), alarm, grp
			FROM unnest(`+standingArrays+`, $11::text[], $12::bigint[], $13::text[], $14::text[], $15::bigint[], $16::text[])
				call(`+standingColumns+`, method, due, owner, line, alarm, grp)
			WHERE `+guessHolds,
			standing(calls, column(calls, methodOf), column(calls, dueOf), column(calls, ownerOf), column(calls, (*call.Call).Object),
				alarms(calls, now), column(calls, (*call.Call).Queue))...)
	}
}

func (s *script) insertOutcomes(calls []*call.Call) {
	if len(calls) > 0 {
		s.Queue(`
			INSERT INTO orderd_outcomes (`+standingColumns+`, method, finished, once, erased)
			SELECT * FROM unnest(`+standingArrays+`, $11::text[], $12::bigint[], $13::boolean[], $14::boolean[]) WHERE `+guessHolds,
			standing(calls, column(calls, methodOf), column(calls, func(c *call.Call) int64 { return int64(c.Finished) }), column(calls, onceOf),
				column(calls, func(c *call.Call) bool { return c.Erased }))...)
	}
}

// The columns that orderd_live and orderd_outcomes share, and their arrays.
const (
	standingColumns = `seq, revision, state, attempts, spent, suspect, detail, position, backend, priority`
	standingArrays  = `$1::bigint[], $2::bigint[], $3::smallint[], $4::integer[], $5::integer[], $6::boolean[], $7::bytea[], $8::bigint[], $9::text[], $10::smallint[]`
)

// standing returns the values of standingArrays, followed by more.
func standing(calls []*call.Call, more ...any) []any {
	return append([]any{
		column(calls, seqOf),
		column(calls, revisionOf),
		column(calls, func(c *call.Call) int16 { return int16(c.State) }),
		column(calls, func(c *call.Call) int32 { return c.Attempts }),
		column(calls, func(c *call.Call) int32 { return c.Spent }),
		column(calls, func(c *call.Call) bool { return c.Suspect }),
		column(calls, (*call.Call).Encode),
		column(calls, func(c *call.Call) int64 { return c.Position }),
		column(calls, func(c *call.Call) string { return c.Backend }),
		column(calls, func(c *call.Call) int16 { return int16(c.Priority) }),
	}, more...)
}

func alarms(calls []*call.Call, now call.Time) []int64 {
	return column(calls, func(c *call.Call) int64 { return int64(c.Alarm(now)) })
}

func seqOf(c *call.Call) int64      { return c.Seq }
func revisionOf(c *call.Call) int64 { return c.Revision }
func dueOf(c *call.Call) int64      { return int64(c.Due) }
func requestOf(c *call.Call) []byte { return c.Request }
func traceOf(c *call.Call) string   { return c.Trace }
func keyOf(c *call.Call) string     { return c.Key }
func groupOf(c *call.Call) string   { return c.Group }
func personOf(c *call.Call) string  { return c.Person }
func ownerOf(c *call.Call) string   { return c.Owner }
func methodOf(c *call.Call) string  { return c.Method }
func onceOf(c *call.Call) bool      { return c.Once }
