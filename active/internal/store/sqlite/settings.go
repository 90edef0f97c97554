package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/store"
)

// Settings implements store.Store.
func (s *Store) Settings(ctx context.Context) (settings store.Settings, err error) {
	err = s.query(ctx, s.background, `
		SELECT identity, restored, paused, limits, oldest_schema >= ?, (SELECT json_group_array(fact) FROM facts), (SELECT json_group_object(name, cursor) FROM subscribers)
		FROM settings`, []any{schema}, func(row *sql.Rows) error {
		var facts, subscribers []byte
		if err := row.Scan(&settings.Identity, &settings.Restored, &settings.Paused, &settings.Limits, &settings.Upgraded, &facts, &subscribers); err != nil {
			return err
		}
		return errors.Join(json.Unmarshal(facts, &settings.Facts), json.Unmarshal(subscribers, &settings.Subscribers))
	})
	return settings, err
}

// settingsTimeout is how long a change to the settings waits for a disk that does not answer.
const settingsTimeout = 5 * time.Second

// changeSettings has a timeout of its own, since the caller behind it may have no deadline.
func (s *Store) changeSettings(ctx context.Context, body func(*writer)) error {
	ctx, cancel := context.WithTimeout(ctx, settingsTimeout)
	defer cancel()
	return s.writer.write(ctx, body)
}

// Upgrade implements store.Store. The file's lock says that no other build is using it.
func (s *Store) Upgrade(ctx context.Context) (bool, error) {
	var raised bool
	err := s.changeSettings(ctx, func(w *writer) {
		if raised = w.exec(`UPDATE settings SET oldest_schema = ?1 WHERE oldest_schema < ?1`, schema) > 0; raised {
			w.exec(`DROP INDEX IF EXISTS calls_ready`)
			w.exec(`DROP INDEX IF EXISTS calls_in_line`)
			w.exec(`DELETE FROM feed`)
			w.exec(`INSERT INTO feed (time) VALUES (0)`)
		}
	})
	return err == nil && raised, err
}

// Subscribe implements store.Store.
func (s *Store) Subscribe(ctx context.Context, name string, at call.Cursor) error {
	return s.changeSettings(ctx, func(w *writer) { w.subscribe(name, at) })
}

func (w *writer) subscribe(name string, at call.Cursor) {
	w.exec(`INSERT OR IGNORE INTO subscribers VALUES (?, ?)`, name, string(at))
}

// SetPaused implements store.Store.
func (s *Store) SetPaused(ctx context.Context, paused bool, action call.Action) error {
	return s.changeSettings(ctx, func(w *writer) {
		if w.setPaused(paused) {
			w.audit(call.AuditEntry{Time: s.Now(), Action: action})
		}
	})
}

func (w *writer) setPaused(paused bool) (changed bool) {
	return w.exec(`UPDATE settings SET paused = ?1, restored = restored AND ?1 WHERE paused <> ?1`, paused) > 0
}

// ReplaceLimits implements store.Store.
func (s *Store) ReplaceLimits(ctx context.Context, old, next limit.Set, action call.Action) (bool, error) {
	var replaced bool
	err := s.changeSettings(ctx, func(w *writer) {
		replaced = w.exec(setLimits+` WHERE limits_tag = ?`, next.Encode(), next.Tag(), old.Tag()) > 0
		if replaced && next.Tag() != old.Tag() {
			w.audit(call.AuditEntry{Time: s.Now(), Action: action})
		}
	})
	return err == nil && replaced, err
}

const setLimits = `UPDATE settings SET limits = ?, limits_tag = ?`

// Remember implements store.Store.
func (s *Store) Remember(ctx context.Context, fact string) error {
	return s.changeSettings(ctx, func(w *writer) { w.remember(fact) })
}

func (w *writer) remember(fact string) { w.exec(`INSERT OR IGNORE INTO facts VALUES (?)`, fact) }
