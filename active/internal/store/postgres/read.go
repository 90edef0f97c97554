package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/store"
)

// selectCalls joins calls with where they stand. The limit keeps that a lookup.
const selectCalls = `
	SELECT ` + store.Columns + ` FROM orderd_calls call, LATERAL (
		SELECT state, revision, attempts, spent, position, due, suspect, owner, 0::bigint AS finished, detail
		FROM orderd_live WHERE seq = call.seq
		UNION ALL
		SELECT state, revision, attempts, spent, position, 0, suspect, '', finished, detail
		FROM orderd_outcomes WHERE seq = call.seq
		LIMIT 1) standing `

// read runs the queries that write adds, under the planner's steering.
func (s *Store) read(ctx context.Context, write func(*script)) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var queries script
	queries.Queue(steering)
	write(&queries)
	return queries.send(ctx, s.readers)
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, seq int64) (*store.Call, error) {
	return s.one(ctx, selectCalls+`WHERE seq = $1::bigint`, seq)
}

// GetAll implements store.Store.
func (s *Store) GetAll(ctx context.Context, seqs []int64) (calls []*store.Call, err error) {
	err = s.read(ctx, func(q *script) {
		q.calls(func(call *store.Call) { calls = append(calls, call) }, selectCalls+`WHERE seq = ANY($1::bigint[])`, seqs)
	})
	return calls, err
}

// Find implements store.Store.
func (s *Store) Find(ctx context.Context, method, key string) (*store.Call, error) {
	return s.one(ctx, selectCalls+`WHERE key = $1::text AND once AND method = $2::text`, key, method)
}

func (s *Store) one(ctx context.Context, query string, args ...any) (found *store.Call, err error) {
	err = s.read(ctx, func(q *script) { q.calls(func(call *store.Call) { found = call }, query, args...) })
	if err == nil && found == nil {
		err = store.ErrNotFound
	}
	return found, err
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, filter store.Filter) (page store.Page, err error) {
	var stats store.Stats
	if filter.States != nil && (filter.Method == "" || filter.Group != "") {
		if stats, err = s.Stats(ctx); err != nil {
			return page, err
		}
	}
	scans, args := filter.Scans(stats.Tally)
	if len(scans) == 0 {
		return page, nil
	}
	args = append(args, filter.Limit+1)
	newest := fmt.Sprintf(`ORDER BY seq DESC LIMIT $%d::bigint`, len(args))
	walks := column(scans, func(scan store.Scan) string {
		return fmt.Sprintf(`(SELECT seq FROM %s WHERE %s %s)`, source(scan), scan.Where, newest)
	})
	// Large calls are not sent only to be dropped: the rows end just past a full page.
	query := fmt.Sprintf(`
		SELECT %s FROM (
			SELECT *, sum(coalesce(octet_length(request), 0) + coalesce(octet_length(detail), 0))
				OVER (ORDER BY seq DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes
			FROM (%s WHERE seq = ANY(ARRAY(SELECT seq FROM (%s) walks %s))) listed) sized
		WHERE coalesce(bytes, 0) <= %d ORDER BY seq DESC`,
		store.Columns, selectCalls, strings.Join(walks, " UNION ALL "), newest, store.MaxPageBytes)
	err = s.read(ctx, func(q *script) {
		q.calls(func(call *store.Call) { _ = page.More || page.Add(call, filter.Limit) }, query, args...)
	})
	return page, err
}

// source returns a relation that has the scan's index and the columns of its
// conditions. Those of another table are looked up only if a condition uses them.
func source(scan store.Scan) string {
	const (
		calls = `(
			SELECT seq + 0 AS seq, method, key, grp, once, coalesce(
				(SELECT state FROM orderd_live WHERE seq = call.seq),
				(SELECT state FROM orderd_outcomes WHERE seq = call.seq)) AS state
			FROM orderd_calls call %s) calls`
		standings = `(
			SELECT seq + 0 AS seq, method, state, (SELECT grp FROM orderd_calls WHERE seq = standing.seq) AS grp
			FROM %s standing) calls`
	)
	switch {
	case scan.Index == store.BySeq:
		return `orderd_calls`
	case scan.Index == store.ByKey:
		return fmt.Sprintf(calls, ``)
	case scan.Index == store.ByGroup:
		return fmt.Sprintf(calls, `WHERE grp <> ''`)
	case scan.State.Final():
		return fmt.Sprintf(standings, `orderd_outcomes`)
	default:
		return fmt.Sprintf(standings, `orderd_live`)
	}
}

// Claims implements store.Store.
func (s *Store) Claims(ctx context.Context, owner string) (claims []store.Claim, err error) {
	err = s.read(ctx, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var claim store.Claim
			err := row.Scan(&claim.Seq, &claim.Attempt, &claim.Revision)
			claims = append(claims, claim)
			return err
		}, `
			SELECT seq, attempts, revision FROM orderd_live
			WHERE state = 2 AND owner <> ALL(ARRAY(SELECT owner FROM orderd_leases WHERE expires > now() AND owner <> $1::text))`, owner)
	})
	return claims, err
}

// Stats implements store.Store.
func (s *Store) Stats(ctx context.Context) (store.Stats, error) {
	stats := store.Stats{Tally: store.Tally{}, Oldest: map[string]store.Time{}}
	err := s.read(ctx, func(q *script) {
		q.each(func(row pgx.Rows) error { return row.Scan(&stats.Paused) }, `SELECT paused FROM orderd_settings`)
		q.each(func(row pgx.Rows) error {
			var method string
			var counts store.Counts
			var oldest int64
			err := row.Scan(&method, &counts.Queued, &counts.Running, &counts.Retrying, &oldest)
			if stats.Tally[method] = counts; oldest != 0 {
				stats.Oldest[method] = store.TimeOf(oldest)
			}
			return err
		}, `
			SELECT method, queued, running, retrying, coalesce((
				SELECT min((SELECT seq FROM orderd_live WHERE state = wanted AND method = tally.method ORDER BY seq + 0 LIMIT 1))
				FROM (VALUES (1::smallint, queued), (2::smallint, running), (3::smallint, retrying)) states(wanted, count)
				WHERE count > 0), 0)
			FROM (`+foldTallies+` FROM orderd_tallies GROUP BY method) tally`)
	})
	return stats, err
}

const foldTallies = `SELECT method, sum(queued)::bigint AS queued, sum(running)::bigint AS running, sum(retrying)::bigint AS retrying`

// Revisions implements store.Shared.
func (s *Store) Revisions(ctx context.Context, seqs []int64) (map[int64]int64, error) {
	revisions := make(map[int64]int64, len(seqs))
	err := s.read(ctx, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var seq, revision int64
			err := row.Scan(&seq, &revision)
			revisions[seq] = revision
			return err
		}, `
			SELECT seq, revision FROM orderd_live WHERE seq = ANY($1::bigint[]) UNION ALL
			SELECT seq, revision FROM orderd_outcomes WHERE seq = ANY($1::bigint[])`, seqs)
	})
	return revisions, err
}

// Count implements store.Store.
func (s *Store) Count(ctx context.Context) (count int, err error) {
	err = s.readers.QueryRow(ctx, `SELECT count(*) FROM orderd_calls`).Scan(&count)
	return count, err
}
