package postgres

import (
	"context"
	"time"
)

// Renew implements store.Shared. It also clears away leases that ran out long ago.
func (s *Store) Renew(ctx context.Context, owner string, term time.Duration) error {
	var others int
	err := s.renewer.QueryRow(ctx, `
		WITH renewed AS (
			INSERT INTO orderd_leases VALUES ($1::text, now() + $2::bigint * interval '1 microsecond')
			ON CONFLICT (owner) DO UPDATE SET expires = excluded.expires
		), cleared AS (
			DELETE FROM orderd_leases WHERE owner IN (
				SELECT owner FROM orderd_leases WHERE expires < now() - interval '1 minute' AND owner <> $1::text FOR UPDATE SKIP LOCKED))
		SELECT count(*) FROM orderd_leases WHERE expires > now() AND owner <> $1::text`, owner, term.Microseconds()).Scan(&others)
	s.alone.Store(err == nil && others == 0)
	return err
}

// Owners implements store.Shared.
func (s *Store) Owners(ctx context.Context) (count int, err error) {
	err = s.readers.QueryRow(ctx, `SELECT count(*) FROM orderd_leases WHERE expires > now()`).Scan(&count)
	return count, err
}
