package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/store"
)

// Settings implements store.Store.
func (s *Store) Settings(ctx context.Context) (settings store.Settings, err error) {
	err = s.briefly(ctx, s.background, func(q *script) {
		q.Queue(`SELECT paused, ARRAY(SELECT fact FROM orderd_facts ORDER BY fact) FROM orderd_settings`).
			QueryRow(func(row pgx.Row) error { return row.Scan(&settings.Paused, &settings.Facts) })
	})
	return settings, err
}

// SetPaused implements store.Store. It waits for the commits under way, so that
// none of them claims after it has returned.
func (s *Store) SetPaused(ctx context.Context, paused bool) error {
	defer s.announce()
	return s.writeDurably(ctx, s.background, func(q *script) {
		q.Queue(`SELECT pg_advisory_xact_lock(` + pauseLock + `)`)
		q.setPaused(paused)
	})
}

func (s *script) setPaused(paused bool) {
	s.Queue(`UPDATE orderd_settings SET paused = $1::boolean`, paused)
}

// Remember implements store.Store.
func (s *Store) Remember(ctx context.Context, fact string) error {
	return s.writeDurably(ctx, s.background, func(q *script) { q.remember(fact) })
}

func (s *script) remember(fact string) {
	s.Queue(`INSERT INTO orderd_facts VALUES ($1::text) ON CONFLICT DO NOTHING`, fact)
}
