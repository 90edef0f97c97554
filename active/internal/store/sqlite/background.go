package sqlite

import (
	"context"
	"database/sql"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// Search implements store.Store.
func (s *Store) Search(ctx context.Context, search store.Search) (seqs []int64, err error) {
	query, args := searchQuery(search)
	err = s.query(ctx, query, args, func(row *sql.Rows) error {
		seqs = append(seqs, 0)
		return row.Scan(&seqs[len(seqs)-1])
	})
	return seqs, err
}

func searchQuery(search store.Search) (query string, args []any) {
	switch search := search.(type) {
	case store.Alarms:
		return `
			SELECT seq FROM ` + store.AlarmStates + ` CROSS JOIN calls ON seq IN (
				SELECT seq FROM calls INDEXED BY calls_by_alarm WHERE state = column1 AND alarm > ? AND alarm <= ? AND alarm > 0 ORDER BY alarm LIMIT ?)`,
			[]any{int64(search.After), int64(search.Now), search.Limit}
	case store.Related:
		return `SELECT seq FROM calls INDEXED BY calls_by_key WHERE key IN (SELECT value FROM json_each(?)) AND once = 0`, []any{toJSON(search.Keys)}
	case store.OfGroup:
		return `SELECT seq FROM groups WHERE grp = ?1 UNION ALL SELECT seq FROM ` + notYetIndexed + ` WHERE grp = ?1 LIMIT 1`, []any{search.Group}
	case store.Erasable:
		return `
			SELECT seq` + fromFinished + `= 0 AND finished < ? AND method = ? AND NOT EXISTS (
				SELECT 1 FROM calls delivery INDEXED BY calls_by_key
				WHERE key = calls.key AND once = 0 AND finished = 0 AND method IN (SELECT name FROM subscribers))
			ORDER BY finished LIMIT ?`, []any{int64(search.Before), search.Method, search.Limit}
	case store.DueAfter:
		return `SELECT seq` + fromWaiting + `AND due > min(?1, ?2) AND due > iif(state = 1, ?1, ?2) AND ?3 IN ('', method || ' ' || backend)`,
			[]any{int64(search.Queued), int64(search.Retrying), search.At.String()}
	case store.Misrouted:
		const group = `coalesce(nullif(` + queue + `, ''), grp)` // It spares most calls the reading of their row.
		groups, places := search.Exceptions()
		return `
			SELECT seq` + fromWaiting + `AND method = ? AND iif(` + group + ` IN (SELECT value FROM json_each(?)),
				backend || ' ' || ` + group + ` NOT IN (SELECT value FROM json_each(?)), backend <> ?) AND attempts = 0`,
			[]any{search.Method, toJSON(groups), toJSON(places), search.First.Backend}
	default:
		panic("unknown search")
	}
}

// Outlines implements store.Store.
func (s *Store) Outlines(ctx context.Context, which store.Oldest, visit func(*call.Call)) error {
	return s.query(ctx, `
		SELECT seq, key, grp, backend, state, due, detail FROM calls INDEXED BY calls_by_state
		WHERE state = ? AND method = ? AND spent >= ?
			AND backend NOT IN (SELECT value FROM json_each(?)) AND grp NOT IN (SELECT value FROM json_each(?))
		ORDER BY seq LIMIT ?`,
		[]any{which.State, which.Method, which.MinSpent, toJSON(append([]string{}, which.NotAt...)), toJSON(append([]string{}, which.NotOf...)), which.Limit},
		func(row *sql.Rows) error { return store.ScanOutline(row, visit) })
}

// Claims implements store.Store. The file's lock says that any other owner is gone.
func (s *Store) Claims(ctx context.Context, _ string) (claims []store.Claim, err error) {
	err = s.query(ctx, `SELECT seq, revision, owner, attempts FROM calls WHERE state = 2`, nil, func(row *sql.Rows) error {
		var claim store.Claim
		err := row.Scan(&claim.Seq, &claim.Revision, &claim.Owner, &claim.Attempt)
		claims = append(claims, claim)
		return err
	})
	return claims, err
}
