package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"

	"github.com/orderd/orderd/active/internal/store"
)

//go:embed migrations/*.sql
var migrations embed.FS

// schema is the number of the last migration.
const schema = 3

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
