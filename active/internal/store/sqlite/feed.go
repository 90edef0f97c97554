package sqlite

import (
	"context"
	"database/sql"

	"github.com/orderd/orderd/active/internal/store"
)

// Publish implements store.Store. With one writer, a commit numbers its own entry.
func (s *Store) Publish(ctx context.Context) (last store.Entry, err error) {
	err = s.query(ctx, `SELECT number, tag FROM feed ORDER BY number DESC LIMIT 1`, nil, func(row *sql.Rows) error {
		return row.Scan(&last.Number, &last.Tag)
	})
	return last, err
}

// Entries implements store.Store.
func (s *Store) Entries(ctx context.Context, from int64, limit int) (entries []store.Entry, err error) {
	err = s.query(ctx, `SELECT number, tag, time, events FROM feed WHERE number >= ? ORDER BY number LIMIT ?`,
		[]any{from, limit}, func(row *sql.Rows) error {
			var entry store.Entry
			err := row.Scan(&entry.Number, &entry.Tag, &entry.Time, &entry.Events)
			entries = append(entries, entry)
			return err
		})
	return entries, err
}
