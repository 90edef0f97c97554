package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Renew implements store.Shared. It also takes from other processes what they
// have held for longer than a lease allows.
func (s *Store) Renew(ctx context.Context, owner string, term time.Duration) error {
	var others int
	err := s.writeDurably(ctx, s.renewer, func(q *script) {
		q.Queue(`
			INSERT INTO orderd_leases (owner, schema, term, expires)
			SELECT $1::text, $3::bigint, term, now() + term FROM (SELECT $2::bigint * interval '1 microsecond') asked(term)
			ON CONFLICT (owner) DO UPDATE SET term = excluded.term, expires = excluded.expires`, owner, term.Microseconds(), schema)
		q.Queue(`
			DELETE FROM orderd_leases WHERE owner IN (
				SELECT owner FROM orderd_leases WHERE expires < now() - interval '1 minute' FOR UPDATE SKIP LOCKED)`)
		// After the clock has stepped back, a dead process's lease would last that much longer.
		q.Queue(`
			UPDATE orderd_leases SET expires = clock_timestamp() + term WHERE owner IN (
				SELECT owner FROM orderd_leases WHERE expires > clock_timestamp() + term FOR UPDATE SKIP LOCKED)`)
		q.holdSlot(s.holder, term)
		q.Queue(`SELECT count(*) FROM orderd_leases WHERE expires > now() AND owner <> $1::text`, owner).
			QueryRow(func(row pgx.Row) error { return row.Scan(&others) })
		q.endFrozen(s.lease*3/4, writingName)
	})
	s.alone.Store(err == nil && others == 0)
	return err
}

// endFrozen ends the transactions of these applications that are older than age and wait for their
// client. The idle timeout misses a process that froze halfway through a round trip.
//
// It must come last in its transaction, since it drops any role that was set. Only the role that
// logged in may see and end its own sessions.
func (s *script) endFrozen(age time.Duration, applications ...string) {
	s.Queue(`SELECT set_config('role', 'none', true)`)
	s.Queue(`
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND application_name = ANY($1::text[])
			AND wait_event_type = 'Client' AND xact_start < now() - $2::bigint * interval '1 microsecond'`,
		applications, age.Microseconds())
}

// Owners implements store.Shared.
func (s *Store) Owners(ctx context.Context) (count int, err error) {
	err = s.briefly(ctx, s.background, func(q *script) {
		q.Queue(`SELECT count(*) FROM orderd_leases WHERE expires > now()`).QueryRow(func(row pgx.Row) error { return row.Scan(&count) })
	})
	return count, err
}
