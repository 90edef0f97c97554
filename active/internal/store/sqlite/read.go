package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/orderd/orderd/active/internal/store"
)

const (
	getBySeq = `SELECT ` + store.Columns + ` FROM calls WHERE seq = ?`
	findOnce = `SELECT ` + store.Columns + ` FROM calls INDEXED BY calls_by_key WHERE key = ? AND once = 1 AND method = ?`
)

// Get implements store.Store.
func (s *Store) Get(_ context.Context, seq int64) (*store.Call, error) {
	return s.one(s.get, seq)
}

// GetAll implements store.Store.
func (s *Store) GetAll(ctx context.Context, seqs []int64) (calls []*store.Call, err error) {
	query := `SELECT ` + store.Columns + ` FROM calls WHERE seq IN (SELECT value FROM json_each(?))`
	err = s.query(ctx, query, []any{jsonArray(seqs)}, func(row *sql.Rows) error {
		call, err := store.ScanCall(row)
		calls = append(calls, call)
		return err
	})
	return calls, err
}

// Find implements store.Store.
func (s *Store) Find(_ context.Context, method, key string) (*store.Call, error) {
	return s.one(s.find, key, method)
}

// walks are the relations that make up each index.
var walks = map[store.Index][]string{
	store.BySeq:   {`calls NOT INDEXED`},
	store.ByKey:   {`calls INDEXED BY calls_by_key`},
	store.ByState: {`calls INDEXED BY calls_by_state`},
	store.ByGroup: {
		`(SELECT groups.seq, groups.grp, method, state FROM groups CROSS JOIN calls USING (seq))`,
		// The last second's calls. The sum keeps a filter's bounds from replacing this one.
		`(SELECT seq + 0 AS seq, grp, method, state FROM calls NOT INDEXED WHERE calls.seq > (SELECT grouped FROM settings))`,
	},
}

var errPageFull = errors.New("page full")

// List implements store.Store.
func (s *Store) List(ctx context.Context, filter store.Filter) (page store.Page, err error) {
	query, args := listQuery(filter, s.currentTally())
	if query == "" {
		return page, nil
	}
	err = s.slowQuery(ctx, query, args, func(row *sql.Rows) error {
		call, err := store.ScanCall(row)
		if err == nil && !page.Add(call, filter.Limit) {
			return errPageFull
		}
		return err
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return page, err
}

// listQuery returns no query if nothing can match.
func listQuery(filter store.Filter, tally store.Tally) (string, []any) {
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

// Claims implements store.Store. The file's lock says that any other owner is gone.
func (s *Store) Claims(ctx context.Context, _ string) (claims []store.Claim, err error) {
	err = s.query(ctx, `SELECT seq, attempts, revision FROM calls WHERE state = 2`, nil, func(row *sql.Rows) error {
		var claim store.Claim
		err := row.Scan(&claim.Seq, &claim.Attempt, &claim.Revision)
		claims = append(claims, claim)
		return err
	})
	return claims, err
}

// Stats implements store.Store.
func (s *Store) Stats(ctx context.Context) (store.Stats, error) {
	stats := store.Stats{Tally: s.currentTally(), Oldest: map[string]store.Time{}}
	err := s.query(ctx, `SELECT paused FROM settings`, nil, func(row *sql.Rows) error { return row.Scan(&stats.Paused) })
	for method, counts := range stats.Tally {
		if err != nil || counts.Total() == 0 {
			continue
		}
		err = s.query(ctx, `
			SELECT seq FROM calls WHERE state = 1 AND method = ?1 UNION ALL
			SELECT seq FROM calls WHERE state = 2 AND method = ?1 UNION ALL
			SELECT seq FROM calls WHERE state = 3 AND method = ?1 ORDER BY seq LIMIT 1`, []any{method},
			func(row *sql.Rows) error {
				var seq int64
				err := row.Scan(&seq)
				stats.Oldest[method] = store.TimeOf(seq)
				return err
			})
	}
	return stats, err
}

// Count implements store.Store.
func (s *Store) Count(ctx context.Context) (count int, err error) {
	err = s.query(ctx, `SELECT count(*) FROM calls`, nil, func(row *sql.Rows) error { return row.Scan(&count) })
	return count, err
}

func (s *Store) currentTally() store.Tally {
	s.tallying.Lock()
	defer s.tallying.Unlock()
	return maps.Clone(s.tally)
}

// one runs a lookup, which is over sooner than a context could be watched.
func (s *Store) one(lookup *sql.Stmt, args ...any) (*store.Call, error) {
	s.reading.RLock()
	defer s.reading.RUnlock()
	call, err := store.ScanCall(lookup.QueryRow(args...))
	if errors.Is(err, sql.ErrNoRows) {
		return nil, store.ErrNotFound
	}
	return call, err
}

func (s *Store) query(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	s.reading.RLock()
	defer s.reading.RUnlock()
	rows, err := s.readers.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	return eachRow(rows, scan)
}

func (s *Store) slowQuery(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	s.listing.RLock()
	defer s.listing.RUnlock()
	return s.query(ctx, query, args, scan)
}
