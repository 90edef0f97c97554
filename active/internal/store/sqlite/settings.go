package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/orderd/orderd/active/internal/store"
)

// Settings implements store.Store.
func (s *Store) Settings(ctx context.Context) (settings store.Settings, err error) {
	err = s.query(ctx, s.background, `SELECT paused, (SELECT json_group_array(fact) FROM facts) FROM settings`, nil, func(row *sql.Rows) error {
		var facts []byte
		if err := row.Scan(&settings.Paused, &facts); err != nil {
			return err
		}
		return json.Unmarshal(facts, &settings.Facts)
	})
	return settings, err
}

// SetPaused implements store.Store.
func (s *Store) SetPaused(ctx context.Context, paused bool) error {
	return s.writer.write(ctx, func(w *writer) { w.setPaused(paused) })
}

func (w *writer) setPaused(paused bool) { w.exec(`UPDATE settings SET paused = ?`, paused) }

// Remember implements store.Store.
func (s *Store) Remember(ctx context.Context, fact string) error {
	return s.writer.write(ctx, func(w *writer) { w.remember(fact) })
}

func (w *writer) remember(fact string) { w.exec(`INSERT OR IGNORE INTO facts VALUES (?)`, fact) }
