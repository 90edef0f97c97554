package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"log/slog"

	"github.com/pressly/goose/v3"

	"github.com/orderd/orderd/active/internal/store"
)

//go:embed migrations/*.sql
var migrations embed.FS

// schema is the number of the last migration.
const schema = 3

// checkSchema returns the schema of a store, or zero if it has no tables. It refuses a later one.
func checkSchema(ctx context.Context, path string) (stored int64, _ error) {
	// A connection that may write would move the WAL into the file as it closed. But without
	// a WAL there may be a journal, of a first start that crashed, which only a writer can roll back.
	mode := "rw"
	if hasContent(path + walSuffix) {
		mode = "ro"
	}
	db, err := connect(path, mode)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	if exists, err := hasTables(ctx, db); err != nil || !exists {
		return 0, err
	}
	if err := db.QueryRowContext(ctx, `SELECT max(oldest_schema, (SELECT max(version_id) FROM migrations)) FROM settings`).Scan(&stored); err != nil {
		return 0, err
	}
	return stored, store.CheckSchema(stored, schema)
}

func hasTables(ctx context.Context, db *sql.DB) (exists bool, _ error) {
	err := db.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'settings'`).Scan(&exists)
	return exists, err
}

// prepareFile brings a new file, a store or a snapshot to this build's schema, in WAL mode.
//
// A snapshot is known by having tables and not being in WAL mode. So a new file enters that mode before
// it gets tables, and a snapshot only once it is marked as restored. Then no crash confuses the two.
func prepareFile(ctx context.Context, db *sql.DB, log *slog.Logger) error {
	exists, err := hasTables(ctx, db)
	if err != nil {
		return err
	}
	// The id goes in before WAL is on, so that it is in the file's own header.
	setUp := fmt.Sprintf(`BEGIN; PRAGMA application_id = %d; %s; COMMIT;`, applicationID, complete.statement())
	if !exists {
		setUp += `PRAGMA journal_mode = WAL`
	}
	if _, err := db.ExecContext(ctx, setUp); err != nil {
		return err
	}
	if err := migrate(ctx, db, log); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `
		UPDATE settings SET restored = 1 WHERE (SELECT journal_mode FROM pragma_journal_mode) <> 'wal';
		PRAGMA journal_mode = WAL;
		SELECT 1 FROM settings; -- The WAL is created at its first use.`)
	return err
}

func migrate(ctx context.Context, db *sql.DB, log *slog.Logger) error {
	return store.Migrations{Dialect: goose.DialectSQLite3, Table: "migrations", Files: migrations}.Apply(ctx, db, log)
}
