package postgres

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// Settings implements store.Store.
func (s *Store) Settings(ctx context.Context) (settings plan.Settings, err error) {
	err = s.read(ctx, func(q *script) { q.readSettings(&settings) })
	return settings, err
}

func (s *script) readSettings(settings *plan.Settings) {
	s.Queue(`
		SELECT identity, restored, restored_at, paused, limits, ARRAY(SELECT fact FROM orderd_facts ORDER BY fact),
			(SELECT coalesce(json_object_agg(name, cursor), '{}') FROM orderd_subscribers)
		FROM orderd_settings`,
	).QueryRow(func(row pgx.Row) error {
		return row.Scan(&settings.Identity, &settings.Restored, &settings.RestoredAt, &settings.Paused, &settings.Limits, &settings.Facts, &settings.Subscribers)
	})
}

// Adjust implements store.Store. It waits for the commits under way, so that none of them claims
// by the old settings after it has returned. It writes even if nothing changes, and so waits for
// the standby, which may lack the commit of another replica that has made the same change.
func (s *Store) Adjust(ctx context.Context, adjustment plan.Adjustment) (plan.Settings, error) {
	defer s.announce()
	var next plan.Adjusted
	var refusal error
	adjust := func(ctx context.Context, conn *pgx.Conn) error {
		var first, last script
		first.begin(s.limits)
		first.Queue(`SELECT pg_advisory_xact_lock(` + pauseLock + `)`)
		first.readSettings(&next.Settings)
		if err := first.send(ctx, conn); err != nil {
			return err
		}
		if next, refusal = adjustment(next.Settings, s.Now()); refusal == nil {
			last.writeSettings(next.Settings)
			last.audit(next.Audit)
		}
		if next.Forget != "" {
			last.Queue(`UPDATE orderd_audit SET note = replace(note, $1::text, $2::text) WHERE seq = 0 AND strpos(note, $1::text) > 0`, next.Forget, plan.Forgotten)
		}
		last.Queue(`COMMIT`)
		return last.send(ctx, conn)
	}
	err := s.turns.Take(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, store.Timeout)
		defer cancel()
		return s.use(ctx, s.readers, func(conn *pgx.Conn) error { return adjust(ctx, conn) })
	})
	return next.Settings, cmp.Or(err, refusal)
}

func (s *script) writeSettings(settings plan.Settings) {
	s.Queue(`UPDATE orderd_settings SET identity = $1::text, restored = $2::boolean, paused = $3::boolean, limits = $4::bytea, limits_tag = $5::bigint, restored_at = $6::bigint`,
		settings.Identity, settings.Restored, settings.Paused, settings.Limits.Encode(), settings.Limits.Tag(), int64(settings.RestoredAt))
	s.Queue(`INSERT INTO orderd_facts SELECT unnest($1::text[]) ON CONFLICT DO NOTHING`, settings.Facts)
	s.Queue(`DELETE FROM orderd_subscribers WHERE name <> ALL(coalesce($1::text[], '{}'))`, slices.Collect(maps.Keys(settings.Subscribers)))
	for name, cursor := range settings.Subscribers {
		s.Queue(`INSERT INTO orderd_subscribers VALUES ($1::text, $2::text) ON CONFLICT DO NOTHING`, name, string(cursor))
	}
}
