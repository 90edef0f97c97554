package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/orderd/orderd/active/internal/store"
)

// Commit implements store.Store, in two round trips: one to apply the changes and
// take the survey, and one to write the plan.
func (s *Store) Commit(ctx context.Context, batch *store.Batch) (*store.Result, error) {
	conn, err := s.writer.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release() // which closes a connection left in a transaction
	result, err := s.commit(ctx, conn.Conn(), batch)
	if refused(err) {
		_, _ = conn.Exec(ctx, `ROLLBACK`)
		return nil, fmt.Errorf("%w: %w", store.ErrRefused, err)
	} else if err != nil {
		// After a crash or a failover, the other connections are no better.
		s.readers.Reset()
		return nil, err
	}
	if written := len(batch.Changes) + len(result.Claims); written+len(result.Inserts) > 0 {
		s.churn.Add(int64(written))
		s.announce()
	}
	return result, nil
}

func (s *Store) commit(ctx context.Context, conn *pgx.Conn, batch *store.Batch) (*store.Result, error) {
	survey := batch.NewSurvey()
	var now store.Time
	var first script
	// Each statement must see what was committed while it waited for the locks.
	first.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	first.Queue(s.limits)
	first.Queue(`
		SELECT pg_advisory_xact_lock_shared(`+pauseLock+`),
			(SELECT count(pg_advisory_xact_lock(key)) FROM unnest($1::bigint[]) key)`, objectLocks(batch))
	first.apply(batch.Changes, s.Now(), survey.Applied)
	first.surveyArrivals(batch.Arrivals, survey)
	first.surveyLanes(batch, survey)
	first.Queue(`SELECT `+halted+`, `+clock, batch.Claimant.Owner).QueryRow(func(row pgx.Row) error { return row.Scan(&survey.Halted, &now) })
	if err := first.send(ctx, conn); err != nil {
		return nil, err
	}
	s.setClock(now)

	result := batch.Plan(survey, &s.sequence, now)
	var second script
	second.update(result.Claims)
	second.insert(result.Inserts, result.Tally)
	// A twin can be visible before a synchronous standby has it, and only a
	// transaction that writes waits for the standby.
	repeats := slices.ContainsFunc(result.Verdicts, func(v store.Verdict) bool { return v.Kind == store.Repeated })
	if batch.Probe || (repeats && len(result.Inserts) == 0) {
		second.Queue(`UPDATE orderd_settings SET probes = probes + 1`)
	}
	second.Queue(`COMMIT`)
	return result, second.send(ctx, conn)
}

// refused reports a data exception, a broken constraint or an exceeded limit.
func refused(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"22", "23", "54"}, cause.Code[:2])
}

// halted is true if the pool is paused or the owner in $1 has no lease.
const halted = `((SELECT paused FROM orderd_settings) OR
	NOT EXISTS (SELECT FROM orderd_leases WHERE owner = $1::text AND expires > clock_timestamp()))`

// surveyArrivals finds the line and the twin of each arrival.
func (s *script) surveyArrivals(arrivals []*store.Call, survey *store.Survey) {
	var objects, onceKeys []string
	for _, call := range arrivals {
		if call.Keyed {
			objects = append(objects, call.Object())
		}
		if call.Once {
			onceKeys = append(onceKeys, call.Key)
		}
	}
	if objects != nil {
		s.each(func(row pgx.Rows) error {
			var object string
			var line store.Line
			err := row.Scan(&object, &line.Length, &line.LastPosition)
			for i, call := range arrivals {
				if call.Object() == object {
					survey.Lines[i] = line
				}
			}
			return err
		}, `SELECT line, count(*), max(position) FROM orderd_live WHERE line = ANY($1::text[]) GROUP BY line`, objects)
	}
	if onceKeys != nil {
		s.calls(func(twin *store.Call) {
			for i, call := range arrivals {
				if call.Once && call.Key == twin.Key && call.Method == twin.Method {
					survey.Twins[i] = twin
				}
			}
		}, selectCalls+`WHERE key = ANY($1::text[]) AND once`, onceKeys)
	}
}

// surveyLanes locks the calls that are due longest in each lane.
func (s *script) surveyLanes(batch *store.Batch, survey *store.Survey) {
	if len(batch.Workers) == 0 || len(batch.Lanes) == 0 {
		return
	}
	s.calls(func(call *store.Call) {
		lane := slices.Index(batch.Lanes, store.Lane{Method: call.Method, Suspect: call.Suspect})
		survey.Ready[lane] = append(survey.Ready[lane], call)
	}, `
		SELECT ready.* FROM unnest($2::text[], $3::boolean[], $4::bigint[]) lane(lane_method, lane_suspect, wanted),
		LATERAL (
			SELECT seq, state, revision, attempts, spent, position, due, suspect, owner, detail FROM orderd_live
			WHERE method = lane_method AND suspect = lane_suspect AND due > 0 AND due <= (SELECT `+clock+`)
			ORDER BY due LIMIT wanted FOR UPDATE SKIP LOCKED) live,
		LATERAL (SELECT `+store.Columns+` FROM orderd_calls, (SELECT 0::bigint AS finished) unfinished WHERE seq = live.seq LIMIT 1) ready
		WHERE NOT `+halted,
		batch.Claimant.Owner,
		column(batch.Lanes, func(lane store.Lane) string { return lane.Method }),
		column(batch.Lanes, func(lane store.Lane) bool { return lane.Suspect }),
		column(batch.Lanes, func(lane store.Lane) int64 { return int64(batch.Wants(lane)) }))
}
