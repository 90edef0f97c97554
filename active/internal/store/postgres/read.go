package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// fromCalls joins calls with where they stand. The limit keeps that a lookup.
const fromCalls = `
	FROM orderd_calls call, LATERAL (
		SELECT state, revision, attempts, spent, position, due, suspect, owner, 0::bigint AS finished, detail, backend, priority, xmin AS written
		FROM orderd_live WHERE seq = call.seq
		UNION ALL
		SELECT state, revision, attempts, spent, position, 0, suspect, '', finished, detail, backend, priority, xmin
		FROM orderd_outcomes WHERE seq = call.seq
		LIMIT 1) standing `

const selectCalls = `SELECT ` + store.Columns + fromCalls

// bytesBefore is a column of that name, which adds up the sizes of the earlier
// rows. With it a query leaves out large calls before they are sent.
func bytesBefore(order string) string {
	return `coalesce(sum(` + store.RowBytes + `) OVER (` + order + ` ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS bytes_before`
}

// readNamed is the Read of the store's Getter.
func (s *Store) readNamed(ctx context.Context, seqs []int64, keys []string, size int) (found []store.Found, err error) {
	err = s.briefly(ctx, s.readers, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var xid *int64
			c, err := store.ScanCall(row, &xid)
			found = append(found, store.Found{Call: c, AwaitStandby: s.standbyWaitFor(xid)})
			return err
		}, `
			SELECT `+store.Columns+writtenBy+fromCalls+`
			WHERE seq = ANY($1::bigint[] || ARRAY(SELECT seq FROM orderd_calls WHERE key = ANY($2::text[]) AND once)) AND `+store.RowBytes+` <= $3::bigint`,
			seqs, keys, size)
	})
	return found, err
}

// GetMany implements store.Store.
func (s *Store) GetMany(ctx context.Context, seqs []int64, bytes int) ([]*call.Call, error) {
	const asAsked = `ORDER BY array_position($1::bigint[], seq)`
	return s.readCalls(ctx, `
		SELECT `+store.Columns+writtenBy+` FROM (SELECT *, `+bytesBefore(asAsked)+fromCalls+`WHERE seq = ANY($1::bigint[])) sized
		WHERE bytes_before < $2::bigint `+asAsked, seqs, bytes)
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, filter store.Filter) (page store.Page, err error) {
	for _, part := range filter.Parts() {
		if err == nil && !page.More {
			err = s.list(ctx, part, &page)
		}
	}
	return page, err
}

func (s *Store) list(ctx context.Context, filter store.Filter, page *store.Page) (err error) {
	var stats store.Stats
	if filter.States != nil && filter.Person == "" && (filter.Method == "" || filter.Group != "") {
		if stats, err = s.Stats(ctx); err != nil {
			return err
		}
	}
	scans, args := filter.Scans(stats.Tally)
	if len(scans) == 0 {
		return nil
	}
	args = append(args, filter.Limit+1)
	newest := fmt.Sprintf(`ORDER BY seq DESC LIMIT $%d::bigint`, len(args))
	walks := column(scans, func(scan store.Scan) string {
		if scan.Index == store.ByBackend { // Its index holds the method and the backend as one text.
			args = append(args, call.Backend{Method: scan.Method, Name: filter.Backend}.String())
			scan.Where += fmt.Sprintf(` AND place = $%d::text`, len(args))
		}
		return fmt.Sprintf(`(SELECT seq FROM %s WHERE %s %s)`, source(scan), scan.Where, newest)
	})
	// Large calls are not sent only to be dropped: the rows end just past a full page.
	query := fmt.Sprintf(`
		SELECT %s FROM (
			SELECT *, sum(%s) OVER (ORDER BY seq DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes
			%s WHERE seq = ANY(ARRAY(SELECT seq FROM (%s) walks %s))) sized
		WHERE coalesce(bytes, 0) <= %d ORDER BY seq DESC`,
		store.Columns+writtenBy, store.RowBytes, fromCalls, strings.Join(walks, " UNION ALL "), newest, store.MaxPageBytes)
	calls, err := s.readCalls(ctx, query, args...)
	for _, c := range calls {
		if !page.Add(c, filter.Limit) {
			break
		}
	}
	return err
}

// source returns a relation that has the scan's index and the columns of its
// conditions. Those of another table are looked up only if a condition uses them.
func source(scan store.Scan) string {
	const (
		calls = `(
			SELECT seq + 0 AS seq, method, key, grp, once, person, coalesce(
				(SELECT state FROM orderd_live WHERE seq = call.seq),
				(SELECT state FROM orderd_outcomes WHERE seq = call.seq)) AS state,
				(SELECT finished FROM orderd_outcomes WHERE seq = call.seq) AS finished,
				(SELECT backend FROM orderd_live WHERE seq = call.seq) AS backend
			FROM orderd_calls call %s) calls`
		standings = `(
			SELECT %s, (SELECT grp FROM orderd_calls WHERE seq = standing.seq) AS grp FROM %s standing %s) calls`
	)
	switch {
	case scan.Index == store.BySeq:
		return `orderd_calls`
	case scan.Index == store.ByKey:
		return fmt.Sprintf(calls, ``)
	case scan.Index == store.ByGroup:
		return fmt.Sprintf(calls, `WHERE grp <> ''`)
	case scan.Index == store.ByPerson:
		return fmt.Sprintf(calls, `WHERE person <> ''`)
	case scan.Index == store.ByBackend: // Spelled so, the method fits no other index.
		return fmt.Sprintf(standings, `seq - 0 AS seq, state, method || '' AS method, backend, method || ' ' || backend AS place`, `orderd_live`, `WHERE state <> 2`)
	case scan.Index == store.ByFinish:
		return fmt.Sprintf(standings, `seq - 0 AS seq, state + 0 AS state, method, finished`, `orderd_outcomes`, `WHERE once AND `+store.SkipRetention+` IN (0, 1)`)
	case scan.State.Final():
		return fmt.Sprintf(standings, `seq + 0 AS seq, state, method, finished`, `orderd_outcomes`, ``)
	default:
		return fmt.Sprintf(standings, `seq + 0 AS seq, state, method, backend`, `orderd_live`, ``)
	}
}

// Stats implements store.Store.
func (s *Store) Stats(ctx context.Context) (store.Stats, error) {
	stats := store.Stats{Oldest: map[call.Backend]call.Time{}}
	count := func(q *script) {
		q.each(func(row pgx.Rows) error {
			var xid *int64
			err := row.Scan(&stats.Paused, &stats.Limits, &xid)
			stats.AwaitStandby = s.standbyWaitFor(xid)
			return err
		}, `SELECT paused, limits`+writtenBy+`FROM (SELECT *, xmin AS written FROM orderd_settings) settings`)
		stats.Tally = q.backlog()
		q.each(func(row pgx.Rows) error {
			var at call.Backend
			var seq int64
			var detail []byte
			err := row.Scan(&at.Method, &at.Name, &seq, &detail)
			stats.AddOldest(at, seq, detail)
			return err
		}, `
			WITH tally AS (`+foldTallies+`orderd_tallies GROUP BY method, backend)
			SELECT method, backend, seq, detail FROM tally, LATERAL (VALUES (1::smallint, queued), (3::smallint, retrying)) states(wanted, count), LATERAL (
				SELECT seq, detail`+fromBackend+`count > 0 AND state = wanted ORDER BY seq - 0 LIMIT 1) first
			UNION ALL
			SELECT method, '', seq, detail FROM (SELECT DISTINCT method FROM tally WHERE running > 0) busy, LATERAL (
				SELECT seq, detail FROM orderd_live WHERE state = 2 AND method = busy.method ORDER BY seq + 0 LIMIT 1) first`)
	}
	err := s.read(ctx, count)
	return stats, err
}

const (
	tallyColumns = `method, backend, queued, running, retrying, scheduled, awaiting`
	foldTallies  = `SELECT method, backend, sum(queued)::bigint AS queued, sum(running)::bigint AS running, sum(retrying)::bigint AS retrying,
		sum(scheduled)::bigint AS scheduled, sum(awaiting)::bigint AS awaiting FROM `
)

// Count implements store.Store.
func (s *Store) Count(ctx context.Context) (count int, err error) {
	err = s.readers.QueryRow(ctx, `SELECT count(*) FROM orderd_calls`).Scan(&count)
	return count, err
}
