package postgres

import (
	"context"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// SetPaused implements store.Store. It waits for the commits under way, so that
// none of them claims after it has returned.
func (s *Store) SetPaused(ctx context.Context, paused bool) error {
	defer s.announce()
	return s.writeDurably(ctx, s.background, func(q *script) {
		q.Queue(`SELECT pg_advisory_xact_lock(` + pauseLock + `)`)
		q.Queue(`UPDATE orderd_settings SET paused = $1::boolean`, paused)
	})
}

// Sweep implements store.Store.
func (s *Store) Sweep(ctx context.Context, before call.Time, limit int) (swept int, err error) {
	err = s.briefly(ctx, s.background, func(q *script) {
		q.Queue(s.limits)
		q.each(func(row pgx.Rows) error { return row.Scan(&swept) }, `
			WITH outcomes AS (
				DELETE FROM orderd_outcomes WHERE seq = ANY(ARRAY(
					SELECT seq FROM orderd_outcomes WHERE NOT once AND finished < $1::bigint
					ORDER BY finished LIMIT $2::bigint FOR UPDATE SKIP LOCKED))
				RETURNING seq
			), calls AS (DELETE FROM orderd_calls WHERE seq = ANY(ARRAY(SELECT seq FROM outcomes)))
			SELECT count(*) FROM outcomes`, int64(before), limit)
	})
	return swept, err
}

// Maintain implements store.Store.
func (s *Store) Maintain(ctx context.Context) error {
	err := s.briefly(ctx, s.background, func(q *script) {
		q.Queue(s.limits)
		q.Queue(`
			WITH folded AS (
				DELETE FROM orderd_tallies
				WHERE (SELECT count(*) > 64 AND pg_try_advisory_xact_lock(` + foldLock + `) FROM orderd_tallies) RETURNING *)
			INSERT INTO orderd_tallies (method, queued, running, retrying) ` + foldTallies + ` FROM folded GROUP BY method`)
	})
	if err != nil {
		return err
	}
	return s.vacuum(ctx)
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
	_, err := s.background.Exec(ctx, `VACUUM (SKIP_LOCKED) orderd_live, orderd_tallies`)
	s.nextVacuum = began.Add(30 * time.Since(began)) // A vacuum reads whole indexes, so a backlog makes it slow.
	return err
}

// Load implements store.Store.
func (s *Store) Load(ctx context.Context, pages iter.Seq2[[]*call.Call, error]) error {
	return s.use(ctx, s.writer, func(conn *pgx.Conn) error { return load(ctx, conn, pages) })
}

func load(ctx context.Context, conn *pgx.Conn, pages iter.Seq2[[]*call.Call, error]) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		var check script
		check.Queue(`LOCK orderd_calls IN EXCLUSIVE MODE`)
		check.each(func(pgx.Rows) error { return store.ErrNotEmpty }, `SELECT FROM orderd_calls LIMIT 1`)
		if err := check.send(ctx, tx); err != nil {
			return err
		}
		for calls, err := range pages {
			if err != nil {
				return err
			}
			tally := call.Tally{}
			for _, c := range calls {
				tally.Add(c.Method, c.State, 1)
			}
			var page script
			page.execute(plan.Writes{Inserts: calls, Tally: tally})
			if err := page.send(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})
}
