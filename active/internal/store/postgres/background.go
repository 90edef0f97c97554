package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// liveWithGroup has each call's group as name. The column grp holds its queue, which for a newcomer has no name.
const liveWithGroup = `orderd_live live, coalesce(nullif(grp, ''), (SELECT grp FROM orderd_calls WHERE seq = live.seq)) name`

// Search implements store.Store.
func (s *Store) Search(ctx context.Context, search store.Search) (seqs []int64, err error) {
	query, args := searchQuery(search)
	write := func(q *script) {
		q.Queue(`SELECT ARRAY(`+query+`)`, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&seqs) })
	}
	switch search.(type) {
	case store.DueAfter, store.Misrouted:
		err = s.turns.Take(ctx, func() error { return s.run(ctx, s.readers, write) })
	default:
		err = s.read(ctx, write)
	}
	return seqs, err
}

func searchQuery(search store.Search) (query string, args []any) {
	switch search := search.(type) {
	case store.Alarms:
		return `
			SELECT seq FROM ` + store.AlarmStates + ` states(wanted), LATERAL (
				SELECT seq FROM orderd_live WHERE state + 0 = wanted AND alarm > 0 AND alarm > $1::bigint AND alarm <= $2::bigint
				ORDER BY alarm LIMIT $3::bigint) due`,
			[]any{int64(search.After), int64(search.Now), search.Limit}
	case store.Related:
		return `SELECT seq FROM orderd_calls WHERE key = ANY($1::text[]) AND NOT once`, []any{search.Keys}
	case store.OfGroup:
		return `SELECT seq FROM orderd_calls WHERE grp <> '' AND grp = $1::text ORDER BY seq + 0 DESC LIMIT 1`, []any{search.Group}
	case store.Erasable:
		return `
			SELECT seq FROM orderd_outcomes outcome WHERE once AND ` + store.SkipRetention + ` = 0 AND finished < $1::bigint AND method = $2::text AND (
				SELECT true FROM orderd_calls delivery
				WHERE key = (SELECT key FROM orderd_calls WHERE seq = outcome.seq) AND NOT once AND method || '' = ANY(ARRAY(SELECT name FROM orderd_subscribers))
					AND (SELECT true FROM orderd_live WHERE seq = delivery.seq)
				LIMIT 1) IS NULL
			ORDER BY finished LIMIT $3::bigint`, []any{int64(search.Before), search.Method, search.Limit}
	case store.DueAfter:
		return `SELECT seq FROM orderd_live WHERE state <> 2 AND due > CASE state WHEN 1 THEN $1::bigint ELSE $2::bigint END AND $3::text IN ('', method || ' ' || backend)`,
			[]any{int64(search.Queued), int64(search.Retrying), search.At.String()}
	case store.Misrouted:
		groups, places := search.Exceptions()
		return `
			SELECT seq FROM ` + liveWithGroup + `
			WHERE method = $1::text AND attempts = 0 AND CASE WHEN name IN (SELECT unnest($2::text[]))
				THEN backend || ' ' || name NOT IN (SELECT unnest($3::text[])) ELSE backend <> $4::text END`,
			[]any{search.Method, groups, places, search.First.Backend}
	default:
		panic("unknown search")
	}
}

// Outlines implements store.Store.
func (s *Store) Outlines(ctx context.Context, which store.Oldest, visit func(*call.Call)) error {
	return s.turns.Take(ctx, func() error {
		return s.run(ctx, s.readers, func(q *script) {
			q.each(func(row pgx.Rows) error { return store.ScanOutline(row, visit) }, `
				SELECT seq, (SELECT key FROM orderd_calls WHERE seq = live.seq), name, backend, state, due, detail FROM `+liveWithGroup+`
				WHERE state = $1::smallint AND method = $2::text AND spent >= $3::integer
					AND backend NOT IN (SELECT unnest($4::text[])) AND name NOT IN (SELECT unnest($5::text[]))
				ORDER BY seq + 0 LIMIT $6::bigint`,
				int16(which.State), which.Method, which.MinSpent, which.NotAt, which.NotOf, which.Limit)
		})
	})
}

// Claims implements store.Store.
func (s *Store) Claims(ctx context.Context, owner string) (claims []store.Claim, err error) {
	err = s.read(ctx, func(q *script) {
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

// Versions implements store.Shared.
func (s *Store) Versions(ctx context.Context, seqs []int64) (map[int64]store.Version, error) {
	versions := make(map[int64]store.Version, len(seqs))
	err := s.read(ctx, func(q *script) {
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
