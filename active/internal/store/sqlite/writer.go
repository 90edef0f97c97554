package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// closePatience is how long Close waits for a transaction that is under way.
const closePatience = 500 * time.Millisecond

// writerCache is 1 MiB, which holds the pages that commits keep changing. A larger one is
// slower, because SQLite walks the whole cache at the end of most commits.
const writerCache = "cache_size(-1024)"

var errStuck = errors.New("the store's disk has not answered a write")

// writer is the one connection that writes. It has a goroutine of its own,
// because nothing interrupts a sync that hangs, and those who wait for it must
// be able to give up.
type writer struct {
	jobs   chan func()
	closed chan struct{}
	files  files

	// These belong to the goroutine.
	db         *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	// err is the first error of the transaction. Once it is set, exec and query do nothing.
	err error
	// committed is set if the last transaction was stored, even if the check of the files then failed.
	committed bool
	// revisions holds that of each running call, by sequence number, to save looking
	// it up. It is emptied when a commit fails, and a call that it lacks is read.
	revisions map[int64]int64
	// misplaced is what the last check of the files found wrong.
	misplaced error
	// heldUp is when the last checkpoint ended, if it has to be made again.
	heldUp time.Time
}

func openWriter(ctx context.Context, path string, log *slog.Logger) (*writer, error) {
	// As durable as fsync, without waiting for the file's timestamps. It fails
	// where the system has no such call, which leaves things as they were.
	_, _ = sqlite.Fdatasync(true)
	db, err := connect(path, "rw", "synchronous(FULL)", "fullfsync(ON)", writerCache, "temp_store(MEMORY)", "secure_delete(ON)", "wal_autocheckpoint(0)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	w := &writer{jobs: make(chan func()), closed: make(chan struct{}), db: db, statements: map[string]*sql.Stmt{}, revisions: map[int64]int64{}}
	if err = prepareFile(ctx, db, log); err == nil {
		w.conn, err = db.Conn(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if w.files, err = noteFiles(path); err == nil {
		err = w.tendFiles() // It marks the file.
	}
	if err != nil {
		return nil, errors.Join(err, w.disconnect())
	}
	go w.serve()
	return w, nil
}

func (w *writer) serve() {
	for {
		select {
		case job := <-w.jobs:
			job()
		case <-w.closed:
			return
		}
	}
}

// use runs a job on the writer's goroutine. If ctx ends first, a job that has
// begun runs on, so the caller must not read what the job writes.
func (w *writer) use(ctx context.Context, job func(*writer) error) error {
	done := make(chan error, 1)
	select {
	case w.jobs <- func() { done <- job(w) }:
	case <-w.closed:
		return sql.ErrConnDone
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", errStuck, ctx.Err())
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", errStuck, ctx.Err())
	}
}

// write runs body in a transaction, as a job.
func (w *writer) write(ctx context.Context, body func(*writer)) error {
	return w.use(ctx, func(w *writer) error { return w.transact(func() { body(w) }) })
}

// transact runs body in a transaction, which commits unless w.err gets set.
// Statements are short and run without a context, which would cost a goroutine each.
func (w *writer) transact(body func()) error {
	if w.committed = false; w.misplaced != nil && w.tendFiles() != nil {
		return w.misplaced
	}
	w.exec(`BEGIN IMMEDIATE`)
	body()
	w.exec(`COMMIT`)
	err := w.err
	if w.err, w.committed = nil, err == nil; err != nil {
		w.exec(`ROLLBACK`) // This fails harmlessly if no transaction is open.
		w.err = nil
	}
	// The files are checked last, so that no commit is reported that went to a deleted one.
	if w.tendFiles() != nil {
		return w.misplaced
	}
	if codeOf(err) == sqlite3.SQLITE_CONSTRAINT {
		return fmt.Errorf("%w: %w", store.ErrRefused, err)
	}
	return explainDamage(err)
}

// exec runs a statement and returns how many rows it changed.
func (w *writer) exec(query string, args ...any) int64 {
	statement := w.prepare(query)
	if w.err != nil {
		return 0
	}
	var result sql.Result
	if result, w.err = statement.Exec(args...); w.err != nil {
		return 0
	}
	var changed int64
	changed, w.err = result.RowsAffected()
	return changed
}

// query calls scan for each row.
func (w *writer) query(scan func(*sql.Rows) error, query string, args ...any) {
	statement := w.prepare(query)
	if w.err != nil {
		return
	}
	var rows *sql.Rows
	if rows, w.err = statement.Query(args...); w.err == nil {
		w.err = eachRow(rows, scan)
	}
}

// call returns the first row of a query for store.Columns, or nil.
func (w *writer) call(query string, args ...any) *call.Call {
	var calls []*call.Call
	if w.query(collect(&calls, 0), query, args...); calls == nil {
		return nil
	}
	return calls[0]
}

func (w *writer) prepare(query string) *sql.Stmt {
	statement, ok := w.statements[query]
	if !ok && w.err == nil {
		if statement, w.err = w.conn.PrepareContext(context.Background(), query); w.err == nil {
			w.statements[query] = statement
		}
	}
	return statement
}

// close returns errStuck, and leaves the connection open, if a job does not end.
func (w *writer) close() error {
	done := make(chan error, 1)
	job := func() { done <- errors.Join(w.scrub(), w.disconnect()) }
	select {
	case w.jobs <- job:
		defer close(w.closed)
		return <-done
	case <-w.closed:
		return nil
	case <-time.After(closePatience):
		return errStuck
	}
}

func (w *writer) disconnect() error {
	defer w.files.store.Close()
	_ = w.emptyWAL() // If another program is in the way, the WAL stays beside the file, as after a crash.
	for _, statement := range w.statements {
		statement.Close()
	}
	return errors.Join(w.conn.Close(), w.db.Close())
}
