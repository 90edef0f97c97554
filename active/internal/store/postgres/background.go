package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// GetSome implements store.Store.
func (s *Store) GetSome(ctx context.Context, seqs []int64, bytes int) ([]*call.Call, error) {
	const asAsked = `ORDER BY array_position($1::bigint[], seq)`
	return s.readCalls(ctx, s.background, `
		SELECT `+store.Columns+writtenBy+` FROM (SELECT *, `+bytesBefore(asAsked)+fromCalls+`WHERE seq = ANY($1::bigint[])) sized
		WHERE bytes_before < $2::bigint `+asAsked, seqs, bytes)
}

// FindFirst implements store.Store.
func (s *Store) FindFirst(ctx context.Context, method, key string) (*call.Call, error) {
	return s.one(ctx, s.background, isOnceCall, key, method)
}

// Alarms implements store.Store.
func (s *Store) Alarms(ctx context.Context, after, now call.Time, limit int) ([]int64, error) {
	return s.seqs(ctx, `SELECT seq FROM orderd_live WHERE alarm > 0 AND alarm > $1::bigint AND alarm <= $2::bigint ORDER BY alarm LIMIT $3::bigint`,
		int64(after), int64(now), limit)
}

// WithKeys implements store.Store.
func (s *Store) WithKeys(ctx context.Context, keys []string) ([]int64, error) {
	return s.seqs(ctx, `SELECT seq FROM orderd_calls WHERE key = ANY($1::text[]) AND NOT once`, keys)
}

// Erasable implements store.Store.
func (s *Store) Erasable(ctx context.Context, method string, before call.Time, limit int) ([]int64, error) {
	return s.seqs(ctx, `
		SELECT seq FROM orderd_outcomes WHERE once AND `+store.Spared+` = 0 AND finished < $1::bigint AND method = $2::text
		ORDER BY finished LIMIT $3::bigint`, int64(before), method, limit)
}

// seqs runs a query for sequence numbers.
func (s *Store) seqs(ctx context.Context, query string, args ...any) (seqs []int64, err error) {
	err = s.briefly(ctx, s.background, func(q *script) {
		q.Queue(`SELECT ARRAY(`+query+`)`, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&seqs) })
	})
	return seqs, err
}

// Claims implements store.Store.
func (s *Store) Claims(ctx context.Context, owner string) (claims []store.Claim, err error) {
	err = s.briefly(ctx, s.background, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var claim store.Claim
			err := row.Scan(&claim.Seq, &claim.Revision, &claim.Owner, &claim.Attempt)
			claims = append(claims, claim)
			return err
		}, `
			SELECT seq, revision, owner, attempts FROM orderd_live
			WHERE state = 2 AND owner <> ALL(ARRAY(SELECT owner FROM orderd_leases WHERE expires > now() AND owner <> $1::text))`, owner)
	})
	return claims, err
}

// DueAfter implements store.Store. It has no timeout, as a backlog makes it slow.
func (s *Store) DueAfter(ctx context.Context, queued, retrying call.Time) (seqs []int64, err error) {
	err = s.run(ctx, s.background, func(q *script) {
		q.Queue(`SELECT ARRAY(SELECT seq FROM orderd_live WHERE state <> 2 AND due > CASE state WHEN 1 THEN $1::bigint ELSE $2::bigint END)`, int64(queued), int64(retrying)).
			QueryRow(func(row pgx.Row) error { return row.Scan(&seqs) })
	})
	return seqs, err
}

// Versions implements store.Shared.
func (s *Store) Versions(ctx context.Context, seqs []int64) (map[int64]store.Version, error) {
	versions := make(map[int64]store.Version, len(seqs))
	err := s.briefly(ctx, s.background, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var seq int64
			var version store.Version
			err := row.Scan(&seq, &version.Revision, &version.State)
			versions[seq] = version
			return err
		}, `
			SELECT seq, revision, state FROM orderd_live WHERE seq = ANY($1::bigint[]) UNION ALL
			SELECT seq, revision, state FROM orderd_outcomes WHERE seq = ANY($1::bigint[])`, seqs)
	})
	return versions, err
}
