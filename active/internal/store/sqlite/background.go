package sqlite

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// CROSS JOIN makes SQLite go by the order of the list.
const getSome = `SELECT ` + store.Columns + ` FROM (SELECT value AS wanted FROM json_each(?)) CROSS JOIN calls ON seq = wanted`

// GetSome implements store.Store.
func (s *Store) GetSome(ctx context.Context, seqs []int64, bytes int) (calls []*call.Call, err error) {
	err = s.query(ctx, s.background, getSome, []any{toJSON(seqs)}, collect(&calls, bytes))
	return calls, err
}

// FindFirst implements store.Store.
func (s *Store) FindFirst(ctx context.Context, method, key string) (*call.Call, error) {
	var calls []*call.Call
	if err := s.query(ctx, s.background, findOnce, []any{key, method}, collect(&calls, 1)); err != nil || calls == nil {
		return nil, cmp.Or(err, call.ErrNotFound)
	}
	return calls[0], nil
}

// Alarms implements store.Store.
func (s *Store) Alarms(ctx context.Context, after, now call.Time, limit int) (seqs []int64, err error) {
	err = s.query(ctx, s.background, `SELECT seq FROM calls INDEXED BY calls_by_alarm WHERE alarm > ? AND alarm <= ? AND alarm > 0 ORDER BY alarm LIMIT ?`,
		[]any{int64(after), int64(now), limit}, collectSeqs(&seqs))
	return seqs, err
}

// WithKeys implements store.Store.
func (s *Store) WithKeys(ctx context.Context, keys []string) (seqs []int64, err error) {
	err = s.query(ctx, s.background, `SELECT seq FROM calls INDEXED BY calls_by_key WHERE key IN (SELECT value FROM json_each(?)) AND once = 0`,
		[]any{toJSON(keys)}, collectSeqs(&seqs))
	return seqs, err
}

// Erasable implements store.Store.
func (s *Store) Erasable(ctx context.Context, method string, before call.Time, limit int) (seqs []int64, err error) {
	err = s.query(ctx, s.background, `SELECT seq`+fromFinished+`= 0 AND finished < ? AND method = ? ORDER BY finished LIMIT ?`,
		[]any{int64(before), method, limit}, collectSeqs(&seqs))
	return seqs, err
}

// Claims implements store.Store. The file's lock says that any other owner is gone.
func (s *Store) Claims(ctx context.Context, _ string) (claims []store.Claim, err error) {
	err = s.query(ctx, s.background, `SELECT seq, revision, owner, attempts FROM calls WHERE state = 2`, nil, func(row *sql.Rows) error {
		var claim store.Claim
		err := row.Scan(&claim.Seq, &claim.Revision, &claim.Owner, &claim.Attempt)
		claims = append(claims, claim)
		return err
	})
	return claims, err
}

// DueAfter implements store.Store.
func (s *Store) DueAfter(ctx context.Context, queued, retrying call.Time) (seqs []int64, err error) {
	err = s.slowQuery(ctx, s.background, `
		SELECT seq`+fromWaiting+`AND due > min(?1, ?2) AND due > iif(state = 1, ?1, ?2)`,
		[]any{int64(queued), int64(retrying)}, collectSeqs(&seqs))
	return seqs, err
}
