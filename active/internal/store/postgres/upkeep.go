package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/store"
)

// Sweep implements store.Store.
func (s *Store) Sweep(ctx context.Context, before store.Cutoffs, limit int) (more bool, err error) {
	count := func(row pgx.Rows) error {
		var swept int
		err := row.Scan(&swept)
		more = more || swept == limit
		return err
	}
	err = s.briefly(ctx, s.background, func(q *script) {
		q.Queue(s.limits)
		q.each(count, `
			WITH outcomes AS (
				DELETE FROM orderd_outcomes WHERE seq = ANY(ARRAY(
					SELECT seq FROM orderd_outcomes WHERE NOT once AND finished < $1::bigint
					ORDER BY finished LIMIT $2::bigint FOR UPDATE SKIP LOCKED))
				RETURNING seq
			), calls AS (DELETE FROM orderd_calls WHERE seq = ANY(ARRAY(SELECT seq FROM outcomes)))
			SELECT count(*) FROM outcomes`, int64(before.Calls), limit)
		q.each(count, `
			WITH entries AS (
				DELETE FROM orderd_feed WHERE number < (
					SELECT max(number) FROM (SELECT number, time FROM orderd_feed ORDER BY number LIMIT $2::bigint + 1) first WHERE time < $1::bigint)
				RETURNING 1)
			SELECT count(*) FROM entries`, int64(before.Events), limit)
		q.each(count, `
			WITH entries AS (
				DELETE FROM orderd_audit WHERE number = ANY(ARRAY(
					SELECT number FROM orderd_audit
					WHERE number = ANY(ARRAY(SELECT number FROM orderd_audit ORDER BY number LIMIT $2::bigint)) AND time < $1::bigint
					FOR UPDATE SKIP LOCKED))
				RETURNING 1)
			SELECT count(*) FROM entries`, int64(before.Audit), limit)
	})
	return more && err == nil, err
}

// Maintain implements store.Store.
func (s *Store) Maintain(ctx context.Context) error {
	err := s.briefly(ctx, s.background, func(q *script) {
		q.Queue(s.limits)
		// The backends without calls fold into one row, which only shows that their method has been used.
		q.Queue(`
			WITH folded AS (
				DELETE FROM orderd_tallies
				WHERE (SELECT count(*) > 64 AND pg_try_advisory_xact_lock(` + foldLock + `) FROM orderd_tallies) RETURNING *)
			INSERT INTO orderd_tallies (` + tallyColumns + `)
			SELECT DISTINCT method, CASE WHEN (queued, running, retrying, scheduled, awaiting) = (0, 0, 0, 0, 0) THEN 'default' ELSE backend END,
				queued, running, retrying, scheduled, awaiting
			FROM (` + foldTallies + `folded GROUP BY method, backend) sums`)
	})
	if err != nil {
		return err
	}
	return errors.Join(s.findFronts(ctx, slowFront), s.vacuum(ctx))
}

// vacuumAfter is how many dead row versions a process leaves before it vacuums.
const vacuumAfter = 20_000

// vacuum clears the dead rows that claims and the reconciler have to step over. A busy
// queue makes far too many in the minute between two visits of autovacuum.
func (s *Store) vacuum(ctx context.Context) error {
	began := time.Now()
	if s.churn.Load() < vacuumAfter || began.Before(s.nextVacuum) {
		return nil
	}
	s.churn.Store(0)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := s.background.Exec(ctx, `VACUUM (SKIP_LOCKED) orderd_live, orderd_tallies, orderd_unpublished`)
	s.nextVacuum = began.Add(30 * time.Since(began)) // A vacuum reads whole indexes, so a backlog makes it slow.
	return err
}
