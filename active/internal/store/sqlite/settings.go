package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

const selectSettings = `
	SELECT identity, restored, restored_at, paused, limits, (SELECT json_group_array(fact) FROM facts), (SELECT json_group_object(name, cursor) FROM subscribers)
	FROM settings`

func scanSettings(settings *plan.Settings) func(*sql.Rows) error {
	return func(row *sql.Rows) error {
		var facts, subscribers []byte
		if err := row.Scan(&settings.Identity, &settings.Restored, &settings.RestoredAt, &settings.Paused, &settings.Limits, &facts, &subscribers); err != nil {
			return err
		}
		return errors.Join(json.Unmarshal(facts, &settings.Facts), json.Unmarshal(subscribers, &settings.Subscribers))
	}
}

// Settings implements store.Store.
func (s *Store) Settings(ctx context.Context) (settings plan.Settings, err error) {
	err = s.query(ctx, selectSettings, nil, scanSettings(&settings))
	return settings, err
}

// Adjust implements store.Store. It has a timeout of its own, since the caller behind it may have no deadline.
func (s *Store) Adjust(ctx context.Context, adjustment plan.Adjustment) (plan.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	var next plan.Adjusted
	err := s.writer.write(ctx, func(w *writer) {
		var stored plan.Settings
		if w.query(scanSettings(&stored), selectSettings); w.err == nil {
			next, w.err = adjustment(stored, s.Now())
		}
		w.writeSettings(next.Settings)
		for _, entry := range next.Audit {
			w.audit(entry)
		}
		if next.Forget != "" && w.exec(`UPDATE audit SET note = replace(note, ?1, ?2) WHERE seq = 0 AND instr(note, ?1)`, next.Forget, plan.Forgotten) > 0 {
			w.exec(`UPDATE settings SET unscrubbed = 1`)
		}
	})
	if err != nil {
		return plan.Settings{}, err // The job may still be writing next.
	}
	return next.Settings, nil
}

func (w *writer) writeSettings(settings plan.Settings) {
	w.exec(`UPDATE settings SET identity = ?, restored = ?, paused = ?, limits = ?, limits_tag = ?, restored_at = ?`,
		settings.Identity, settings.Restored, settings.Paused, settings.Limits.Encode(), settings.Limits.Tag(), int64(settings.RestoredAt))
	for _, fact := range settings.Facts {
		w.exec(`INSERT OR IGNORE INTO facts VALUES (?)`, fact)
	}
	w.exec(`DELETE FROM subscribers`)
	for name, cursor := range settings.Subscribers {
		w.exec(`INSERT INTO subscribers VALUES (?, ?)`, name, string(cursor))
	}
}
