package sqlite

import (
	"context"
	"database/sql"
	"iter"
	"os"

	"github.com/orderd/orderd/active/internal/store"
)

// maxWAL is the size at which readers are held back so that the WAL can start over.
const maxWAL = 64 << 20

// SetPaused implements store.Store.
func (s *Store) SetPaused(ctx context.Context, paused bool) error {
	return s.write(ctx, func(w *writer) { w.exec(`UPDATE settings SET paused = ?`, paused) })
}

// Sweep implements store.Store.
func (s *Store) Sweep(ctx context.Context, before store.Time, limit int) (int, error) {
	var swept int64
	err := s.write(ctx, func(w *writer) {
		swept = w.exec(`
			DELETE FROM calls WHERE seq IN (
				SELECT seq FROM calls INDEXED BY calls_expiring
				WHERE finished > 0 AND once = 0 AND finished < ? LIMIT ? + 0)`, int64(before), limit)
	})
	if err != nil {
		return 0, err
	}
	return int(swept), s.trimWAL(ctx)
}

func (s *Store) trimWAL(ctx context.Context) error {
	if wal, err := os.Stat(s.path + "-wal"); err != nil || wal.Size() < maxWAL {
		return nil
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	// PASSIVE, so that a backup in another process does not stall commits. With
	// every frame copied and no reader left, the next commit starts the WAL over.
	_, err := s.writer.conn.ExecContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`)
	return err
}

// Load implements store.Store.
func (s *Store) Load(ctx context.Context, pages iter.Seq2[[]*store.Call, error]) error {
	err := s.write(ctx, func(w *writer) {
		w.query(func(*sql.Rows) error { return store.ErrNotEmpty }, `SELECT 1 FROM calls LIMIT 1`)
		for calls, err := range pages {
			if w.err == nil {
				w.err = err
			}
			if w.err != nil {
				return
			}
			for _, call := range calls {
				w.insert(call)
			}
		}
	})
	if err != nil {
		return err
	}
	return s.recount(ctx)
}
