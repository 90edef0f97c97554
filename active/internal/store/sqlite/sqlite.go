// Package sqlite keeps calls in one file, for one process at a time.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// callerReads is how many reads of class store.Caller run at once.
const callerReads = 4

// readerCache is 256 KiB. There are many readers, and every commit empties their caches anyway.
const readerCache = "cache_size(-256)"

// Store is a store.Store in a SQLite file.
type Store struct {
	store.Getter

	path string
	lock *flock.Flock

	readers *sql.DB
	turns   store.Turns
	named   *sql.Stmt // Prepared on readers.

	writer   *writer
	sequence call.Sequence // It belongs to the writer's goroutine.

	tallying sync.Mutex
	tally    call.Tally // Nobody else writes, so the counts need no table.
}

func (s *Store) openReaders(ctx context.Context) (err error) {
	if s.readers, err = connect(s.path, "ro", readerCache); err != nil {
		return err
	}
	s.turns = store.NewTurns(callerReads)
	s.readers.SetMaxIdleConns(s.turns.Total())
	s.Turns, s.Read = &s.turns, s.readNamed
	s.named, err = s.readers.PrepareContext(ctx, getNamed)
	return err
}

// recount derives what the store keeps in memory.
func (s *Store) recount(ctx context.Context) error {
	var last int64
	const highest = `SELECT max(grouped, coalesce((SELECT max(seq) FROM calls), 0)) FROM settings`
	if err := s.readers.QueryRowContext(ctx, highest).Scan(&last); err != nil {
		return err
	}
	s.sequence.Last = call.TimeOf(last)

	// The recursion hops from method to method, and so never reads finished calls.
	tally := call.Tally{}
	err := s.query(ctx, `
		WITH RECURSIVE kinds(state, method) AS (
			SELECT column1, '' FROM (VALUES (4), (5), (6), (7))
			UNION ALL
			SELECT state, (SELECT min(method) FROM calls WHERE state = kinds.state AND method > kinds.method)
			FROM kinds WHERE method IS NOT NULL)
		SELECT method, '', state, 0 FROM kinds WHERE method <> '' UNION ALL
		SELECT method, backend, state, count(*) FROM calls INDEXED BY calls_by_state WHERE state = 2 GROUP BY 1, 2 UNION ALL
		SELECT method, backend, state, count(*) FROM calls INDEXED BY calls_by_backend WHERE finished = 0 AND state <> 2 GROUP BY 1, 2, 3`, nil,
		func(row *sql.Rows) error {
			var at call.Backend
			var state call.State
			var count int64
			err := row.Scan(&at.Method, &at.Name, &state, &count)
			tally.Add(at, state, count)
			return err
		})
	s.tallying.Lock()
	defer s.tallying.Unlock()
	s.tally = call.Tally{}
	s.tally.Merge(tally)
	return err
}

// Now is this machine's clock.
func (*Store) Now() call.Time { return call.At(time.Now()) }

// Close releases the file. The writer goes last, and folds the WAL into it.
func (s *Store) Close() (err error) {
	if s.readers != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closePatience)
		defer cancel()
		err = s.readers.Close()
		_ = s.turns.Exclude(ctx, func() error { return nil }) // A shared read may be under way, although its callers have left.
	}
	if s.writer != nil {
		err = errors.Join(err, s.writer.close())
	}
	if errors.Is(err, errStuck) {
		return err // The write may still go on, so the file stays locked.
	}
	return errors.Join(err, s.lock.Close())
}
