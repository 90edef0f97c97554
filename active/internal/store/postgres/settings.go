package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/store"
)

// Settings implements store.Store.
func (s *Store) Settings(ctx context.Context) (settings store.Settings, err error) {
	err = s.briefly(ctx, s.background, func(q *script) {
		q.Queue(`
			SELECT identity, restored, paused, limits, oldest_schema >= $1::bigint, ARRAY(SELECT fact FROM orderd_facts ORDER BY fact),
				(SELECT json_object_agg(name, cursor) FROM orderd_subscribers)
			FROM orderd_settings`, schema,
		).QueryRow(func(row pgx.Row) error {
			return row.Scan(&settings.Identity, &settings.Restored, &settings.Paused, &settings.Limits, &settings.Upgraded, &settings.Facts, &settings.Subscribers)
		})
	})
	return settings, err
}

// Upgrade implements store.Store. The migration's triggers refuse older builds from then on.
// It locks no table, since it would then wait for a dump, and every commit with it.
func (s *Store) Upgrade(ctx context.Context) (raised bool, err error) {
	const older = `EXISTS (SELECT FROM orderd_leases WHERE schema < $1::bigint AND expires > clock_timestamp())`
	var blocked bool
	check := func(q *script) {
		q.Queue(`SELECT `+older, schema).QueryRow(func(row pgx.Row) error { return row.Scan(&blocked) })
	}
	// The first check takes no lock, so asking again and again does not slow the older replica.
	if err = s.briefly(ctx, s.background, check); err == nil && !blocked {
		err = s.changeSettings(ctx, func(q *script) {
			q.Queue(`SELECT pg_advisory_xact_lock(` + pauseLock + `)`)
			q.Queue(`SELECT pg_advisory_xact_lock(` + feedLock + `)`)
			check(q)
			q.each(func(pgx.Rows) error { raised = true; return nil }, `
				WITH raised AS (
					UPDATE orderd_settings SET oldest_schema = $1::bigint WHERE oldest_schema < $1::bigint AND NOT `+older+` RETURNING true
				), discarded AS (DELETE FROM orderd_unpublished WHERE EXISTS (SELECT FROM raised))
				SELECT FROM raised`, schema)
		})
	}
	if err == nil && blocked && !raised {
		err = store.ErrOlderReplica
	}
	return raised && err == nil, err
}

// Subscribe implements store.Store.
func (s *Store) Subscribe(ctx context.Context, name string, at call.Cursor) error {
	return s.changeSettings(ctx, func(q *script) { q.subscribe(name, at) })
}

func (s *script) subscribe(name string, at call.Cursor) {
	s.Queue(`INSERT INTO orderd_subscribers VALUES ($1::text, $2::text) ON CONFLICT DO NOTHING`, name, string(at))
}

// SetPaused implements store.Store. It waits for the commits under way, so that
// none of them claims after it has returned.
func (s *Store) SetPaused(ctx context.Context, paused bool, action call.Action) error {
	defer s.announce()
	return s.changeSettings(ctx, func(q *script) {
		q.Queue(`SELECT pg_advisory_xact_lock(` + pauseLock + `)`)
		q.auditSettings(action, `paused <> $4::boolean`, paused)
		q.setPaused(paused)
	})
}

func (s *script) setPaused(paused bool) {
	s.Queue(`UPDATE orderd_settings SET paused = $1::boolean, restored = restored AND $1::boolean`, paused)
}

// ReplaceLimits implements store.Store. Like a pause, it waits for the commits under way.
func (s *Store) ReplaceLimits(ctx context.Context, old, next limit.Set, action call.Action) (replaced bool, err error) {
	defer s.announce()
	err = s.changeSettings(ctx, func(q *script) {
		q.Queue(`SELECT pg_advisory_xact_lock(` + pauseLock + `)`)
		q.auditSettings(action, `limits_tag = $4::bigint AND limits_tag <> $5::bigint`, old.Tag(), next.Tag())
		q.each(func(pgx.Rows) error { replaced = true; return nil },
			setLimits+` WHERE limits_tag = $3::bigint RETURNING true`, next.Encode(), next.Tag(), old.Tag())
	})
	return replaced && err == nil, err
}

const setLimits = `UPDATE orderd_settings SET limits = $1::bytea, limits_tag = $2::bigint`

// Remember implements store.Store.
func (s *Store) Remember(ctx context.Context, fact string) error {
	return s.changeSettings(ctx, func(q *script) { q.remember(fact) })
}

func (s *script) remember(fact string) {
	s.Queue(`INSERT INTO orderd_facts VALUES ($1::text) ON CONFLICT DO NOTHING`, fact)
}

// changeSettings waits for the standby even if there is nothing to write. That may be
// because another replica has made the change, in a commit that the standby lacks.
func (s *Store) changeSettings(ctx context.Context, write func(*script)) error {
	return s.writeDurably(ctx, s.background, func(q *script) {
		write(q)
		q.Queue(barrier)
	})
}
