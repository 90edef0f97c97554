package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/orderd/orderd/active/internal/store"
)

// writer is the one connection that writes. It keeps its statements prepared,
// and the first error of a transaction, after which it does nothing.
type writer struct {
	db         *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	err        error
}

func openWriter(ctx context.Context, path string) (*writer, error) {
	// As durable as fsync, without waiting for the file's timestamps. It fails
	// where the system has no such call, which leaves things as they were.
	_, _ = sqlite.Fdatasync(true)
	db, err := connect(path, "rw", "synchronous(FULL)", "fullfsync(ON)", "cache_size(-4096)", "temp_store(MEMORY)",
		"wal_autocheckpoint(8000)", fmt.Sprintf("journal_size_limit(%d)", maxWAL/2))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	w := &writer{db: db, statements: map[string]*sql.Stmt{}}
	if err = migrate(ctx, db); err == nil {
		w.conn, err = db.Conn(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return w, nil
}

// transact runs body in a transaction, which commits unless w.err gets set.
// Statements are short and run without a context, which would cost a goroutine each.
func (w *writer) transact(body func()) error {
	w.err = nil
	w.exec(`BEGIN IMMEDIATE`)
	body()
	w.exec(`COMMIT`)
	err := w.err
	if err == nil {
		return nil
	}
	// This fails harmlessly when SQLite has rolled back by itself.
	w.err = nil
	w.exec(`ROLLBACK`)
	if cause, ok := errors.AsType[*sqlite.Error](err); ok && cause.Code()&0xff == sqlite3.SQLITE_CONSTRAINT {
		return fmt.Errorf("%w: %w", store.ErrRefused, err)
	}
	return err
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

func (w *writer) calls(query string, args ...any) (calls []*store.Call) {
	w.query(func(row *sql.Rows) error {
		call, err := store.ScanCall(row)
		calls = append(calls, call)
		return err
	}, query, args...)
	return calls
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

func (w *writer) close() error {
	for _, statement := range w.statements {
		statement.Close()
	}
	return errors.Join(w.conn.Close(), w.db.Close())
}

func eachRow(rows *sql.Rows, scan func(*sql.Rows) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
