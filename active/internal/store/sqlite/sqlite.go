// Package sqlite keeps calls in one file, for one process at a time.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

//go:embed migrations/*.sql
var migrations embed.FS

// schema is the number of the last migration.
const schema = 3

// readerCount is how many connections answer callers, and how many serve the background jobs.
const readerCount = 4

// Store is a store.Store in a SQLite file.
type Store struct {
	path string
	lock *flock.Flock

	readers, background *sql.DB
	get, find           *sql.Stmt // Prepared on readers.
	// reading is held shared by every read. Reads that always overlap would keep
	// the WAL from ever starting over, so trimWAL takes it exclusively.
	reading sync.RWMutex
	// listing is held shared, around reading, by a read that may be slow. trimWAL
	// waits for it first, because quick reads queue behind it while it waits for reading.
	listing sync.RWMutex

	writer   *writer
	sequence call.Sequence // It belongs to the writer's goroutine.

	tallying sync.Mutex
	tally    call.Tally // Nobody else writes, so the counts need no table.
}

// Open opens or creates a store. A file that it refuses is left as it was.
func Open(ctx context.Context, path string) (*Store, error) {
	path, lock, err := claimFile(path)
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, lock: lock}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(explainDamage(err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	if err := checkSchema(ctx, s.path); err != nil {
		return err
	}
	if s.writer, err = openWriter(ctx, s.path); err != nil {
		return err
	}
	for _, pool := range []**sql.DB{&s.readers, &s.background} {
		if *pool, err = connect(s.path, "ro"); err != nil {
			return err
		}
		(*pool).SetMaxOpenConns(readerCount)
		(*pool).SetMaxIdleConns(readerCount)
	}
	if s.get, err = s.readers.PrepareContext(ctx, getBySeq); err != nil {
		return err
	}
	if s.find, err = s.readers.PrepareContext(ctx, findOnce); err != nil {
		return err
	}
	return s.recount(ctx)
}

func checkSchema(ctx context.Context, path string) error {
	db, err := connect(path, "ro")
	if err != nil {
		return err
	}
	defer db.Close()
	var migrated bool
	err = db.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'settings'`).Scan(&migrated)
	if err != nil || !migrated {
		return err
	}
	var oldest int64
	if err := db.QueryRowContext(ctx, `SELECT oldest_schema FROM settings`).Scan(&oldest); err != nil {
		return err
	}
	return store.CheckSchema(oldest, schema)
}

func migrate(ctx context.Context, db *sql.DB) error {
	// The mark goes in before WAL is on, so that it is in the file's own header.
	mark := fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA journal_mode = WAL`, applicationID)
	if _, err := db.ExecContext(ctx, mark); err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files,
		goose.WithTableName("migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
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
	err := s.query(ctx, s.readers, `
		WITH RECURSIVE kinds(state, method) AS (
			SELECT column1, '' FROM (VALUES (-2), (-1), (1), (2), (3), (4), (5), (6), (7))
			UNION ALL
			SELECT state, (SELECT min(method) FROM calls WHERE state = kinds.state AND method > kinds.method)
			FROM kinds WHERE method IS NOT NULL)
		SELECT method, state,
			CASE WHEN state < 4 THEN (SELECT count(*) FROM calls WHERE state = kinds.state AND method = kinds.method) ELSE 0 END
		FROM kinds WHERE method <> ''`, nil,
		func(row *sql.Rows) error {
			var method string
			var state call.State
			var count int64
			err := row.Scan(&method, &state, &count)
			tally.Add(method, state, count)
			return err
		})
	s.tallying.Lock()
	defer s.tallying.Unlock()
	s.tally = tally
	return err
}

// Now is this machine's clock.
func (*Store) Now() call.Time { return call.At(time.Now()) }

// Close releases the file. The writer goes last, and folds the WAL into it.
func (s *Store) Close() (err error) {
	for _, pool := range []*sql.DB{s.readers, s.background} {
		if pool != nil {
			err = errors.Join(err, pool.Close())
		}
	}
	if s.writer != nil {
		err = errors.Join(err, s.writer.close())
	}
	if errors.Is(err, errStuck) {
		return err // The write may still go on, so the file stays locked.
	}
	return errors.Join(err, s.lock.Close())
}
