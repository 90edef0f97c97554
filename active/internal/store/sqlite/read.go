package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"strings"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	bySeq    = ` FROM calls WHERE seq = ?`
	byKey    = ` FROM calls INDEXED BY calls_by_key WHERE key = ? AND once = 1 AND method = ?`
	findOnce = `SELECT ` + store.Columns + byKey
	// CROSS JOIN makes SQLite go by the order of the list.
	getMany  = `SELECT ` + store.Columns + ` FROM (SELECT value AS wanted FROM json_each(?)) CROSS JOIN calls ON seq = wanted`
	getNamed = `
		SELECT ` + store.Columns + ` FROM (
			SELECT value AS wanted FROM json_each(?) UNION ALL
			SELECT seq FROM json_each(?) name CROSS JOIN calls INDEXED BY calls_by_key ON calls.key = name.value AND once = 1)
		CROSS JOIN calls ON seq = wanted WHERE ` + store.RowBytes + ` <= ?`
	// fromFinished is followed by a condition on store.SkipRetention.
	fromFinished = ` FROM calls INDEXED BY calls_by_finish WHERE finished <> 0 AND once = 1 AND ` + store.SkipRetention + ` `
)

// readNamed is the Read of the store's Getter. Its statement takes no context, since watching one costs more than the lookup.
func (s *Store) readNamed(_ context.Context, seqs []int64, keys []string, size int) (found []store.Found, _ error) {
	rows, err := s.named.Query(toJSON(seqs), toJSON(keys), size)
	if err == nil {
		err = eachRow(rows, func(row *sql.Rows) error {
			c, err := store.ScanCall(row)
			found = append(found, store.Found{Call: c})
			return err
		})
	}
	return found, explainDamage(err)
}

// GetMany implements store.Store.
func (s *Store) GetMany(ctx context.Context, seqs []int64, bytes int) (calls []*call.Call, err error) {
	err = s.query(ctx, getMany, []any{toJSON(seqs)}, collect(&calls, bytes))
	return calls, err
}

// walks are the relations that make up each index.
var walks = map[store.Index][]string{
	store.BySeq:     {`calls NOT INDEXED`},
	store.ByKey:     {`calls INDEXED BY calls_by_key`},
	store.ByState:   {`calls INDEXED BY calls_by_state`},
	store.ByFinish:  {`(SELECT seq, grp, method, state, finished` + fromFinished + `IN (0, 1))`},
	store.ByBackend: {`(SELECT * FROM calls INDEXED BY calls_by_backend WHERE finished = 0 AND state <> 2)`},
	store.ByGroup:   {`(SELECT groups.seq, groups.grp, ` + testedColumns + ` FROM groups CROSS JOIN calls USING (seq))`, notYetIndexed},
	store.ByPerson:  {`(SELECT people.seq, people.person, key, grp, ` + testedColumns + ` FROM people CROSS JOIN calls USING (seq))`, notYetIndexed},
}

const (
	testedColumns = `method, backend, state, finished`
	// notYetIndexed is the calls since the indexes by group and by person were last filled.
	// `seq + 0` makes SQLite scan from `grouped`, and not from the filter's wider range.
	notYetIndexed = `(SELECT seq + 0 AS seq, key, grp, person, ` + testedColumns + ` FROM calls NOT INDEXED WHERE calls.seq > (SELECT grouped FROM settings))`
)

// List implements store.Store.
func (s *Store) List(ctx context.Context, filter store.Filter) (page store.Page, err error) {
	for _, part := range filter.Parts() {
		if err == nil && !page.More {
			err = s.list(ctx, part, &page)
		}
	}
	return page, err
}

func (s *Store) list(ctx context.Context, filter store.Filter, page *store.Page) error {
	query, args := listQuery(filter, s.currentTally())
	if query == "" {
		return nil
	}
	return s.query(ctx, query, args, func(row *sql.Rows) error {
		c, err := store.ScanCall(row)
		if err == nil && !page.Add(c, filter.Limit) {
			return errEnough
		}
		return err
	})
}

// listQuery returns no query if nothing can match.
func listQuery(filter store.Filter, tally call.Tally) (string, []any) {
	scans, args := filter.Scans(tally)
	if len(scans) == 0 {
		return "", nil
	}
	var selects []string
	for _, scan := range scans {
		for _, walk := range walks[scan.Index] {
			selects = append(selects, fmt.Sprintf(`SELECT seq FROM %s WHERE %s`, walk, scan.Where))
		}
	}
	// SQLite merges an ordered UNION ALL as it goes, and stops at the limit.
	return fmt.Sprintf(`SELECT %s FROM calls WHERE seq IN (%s ORDER BY seq DESC LIMIT %d) ORDER BY seq DESC`,
		store.Columns, strings.Join(selects, " UNION ALL "), filter.Limit+1), args
}

// Stats implements store.Store.
func (s *Store) Stats(ctx context.Context) (store.Stats, error) {
	stats := store.Stats{Tally: s.currentTally(), Oldest: map[call.Backend]call.Time{}}
	err := s.query(ctx, `SELECT paused, limits FROM settings`, nil, func(row *sql.Rows) error { return row.Scan(&stats.Paused, &stats.Limits) })
	addOldest := func(at call.Backend, seq string) {
		if err == nil {
			err = s.query(ctx, `SELECT seq, detail FROM `+seq, []any{at.Method, at.Name}, func(row *sql.Rows) error {
				var seq int64
				var detail []byte
				err := row.Scan(&seq, &detail)
				stats.AddOldest(at, seq, detail)
				return err
			})
		}
	}
	for at, counts := range stats.Tally {
		if counts.Claimable() > 0 {
			addOldest(at, `(VALUES (1), (3)) CROSS JOIN calls ON seq = (SELECT min(seq)`+fromBackend+`state = column1)`)
		}
	}
	for method, counts := range stats.Tally.ByMethod() {
		if counts.Running > 0 {
			addOldest(call.Backend{Method: method}, `calls WHERE seq = (SELECT min(seq) FROM calls WHERE state = 2 AND method = ?1 || ?2)`)
		}
	}
	return stats, err
}

// Count implements store.Store.
func (s *Store) Count(ctx context.Context) (count int, err error) {
	err = s.query(ctx, `SELECT count(*) FROM calls`, nil, func(row *sql.Rows) error { return row.Scan(&count) })
	return count, err
}

func (s *Store) currentTally() call.Tally {
	s.tallying.Lock()
	defer s.tallying.Unlock()
	return maps.Clone(s.tally)
}

func (s *Store) query(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	return explainDamage(s.turns.Take(ctx, func() error {
		rows, err := s.readers.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		return eachRow(rows, scan)
	}))
}
