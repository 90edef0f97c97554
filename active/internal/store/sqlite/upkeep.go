package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"time"

	"github.com/orderd/orderd/active/internal/store"
)

const (
	// maxWAL is the size at which readers are held back so that the WAL can start over.
	maxWAL = 64 << 20
	// maxReadPause is how long they are held back for a disk that does not answer.
	maxReadPause = 2 * time.Second
)

// Sweep implements store.Store.
func (s *Store) Sweep(ctx context.Context, before store.Cutoffs, limit int) (bool, error) {
	var calls, entries, audited int64
	err := s.writer.write(ctx, func(w *writer) {
		calls = w.exec(`
			DELETE FROM calls WHERE seq IN (
				SELECT seq FROM calls INDEXED BY calls_expiring
				WHERE finished > 0 AND once = 0 AND finished < ? LIMIT ? + 0)`, int64(before.Calls), limit)
		entries = w.exec(`
			DELETE FROM feed WHERE number < (SELECT max(number) FROM (SELECT number, time FROM feed ORDER BY number LIMIT ? + 1) WHERE time < ?)`,
			limit, int64(before.Events))
		audited = w.exec(`DELETE FROM audit WHERE number IN (SELECT number FROM (SELECT number, time FROM audit ORDER BY number LIMIT ? + 0) WHERE time < ?)`,
			limit, int64(before.Audit))
	})
	return err == nil && max(calls, entries, audited) == int64(limit), err
}

// Maintain implements store.Store.
func (s *Store) Maintain(ctx context.Context) error {
	return errors.Join(s.group(ctx), s.trimWAL(ctx))
}

// groupBatch bounds how long commits wait for the indexes by group and by person.
const groupBatch = 16_000

// group brings the indexes by group and by person up to date.
func (s *Store) group(ctx context.Context) error {
	for {
		var count int
		err := s.writer.write(ctx, func(w *writer) {
			var first, last int64
			w.query(func(row *sql.Rows) error { return row.Scan(&count, &first, &last) }, `
				SELECT count(*), coalesce(min(seq), 0), coalesce(max(seq), 0)
				FROM (SELECT seq FROM calls NOT INDEXED WHERE seq > (SELECT grouped FROM settings) ORDER BY seq LIMIT ? + 0)`, groupBatch)
			if count > 0 {
				w.exec(`INSERT OR ROLLBACK INTO groups SELECT grp, seq FROM calls WHERE seq BETWEEN ? AND ? AND grp <> '' ORDER BY grp, seq`, first, last)
				w.exec(`INSERT OR ROLLBACK INTO people SELECT person, seq FROM calls WHERE seq BETWEEN ? AND ? AND person <> '' ORDER BY person, seq`, first, last)
				w.exec(`UPDATE settings SET grouped = ?`, last)
			}
		})
		if err != nil || count < groupBatch { // After an error, the job may still be writing count.
			return err
		}
	}
}

// trimWAL lets a WAL start over that has grown long under overlapping reads.
func (s *Store) trimWAL(ctx context.Context) error {
	if wal, err := os.Stat(s.path + walSuffix); err != nil || wal.Size() < maxWAL {
		return nil
	}
	// Reads that always overlap would keep the WAL from ever starting over.
	return s.turns.Exclude(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, maxReadPause)
		defer cancel()
		return s.writer.use(ctx, func(w *writer) error { return w.checkpoint(checkpointAt) })
	})
}
