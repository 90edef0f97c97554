package store

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/pressly/goose/v3"
)

// CheckSchema refuses a store of a later schema. A build runs only on its own
// schema, to which it migrates an earlier one.
func CheckSchema(stored, ours int64) error {
	if stored > ours {
		return fmt.Errorf("written by a newer orderd: it has schema %d and this build has %d, so upgrade orderd, or restore a backup from before the upgrade", stored, ours)
	}
	return nil
}

// Migrations are the steps to this build's schema.
type Migrations struct {
	Dialect goose.Dialect
	Table   string // It records the steps that a store has taken.
	Files   fs.FS  // They are in its folder "migrations".
}

// Apply takes the steps that a store lacks. It says so unless the store is new,
// since that can take long and leaves no way back.
func (m Migrations) Apply(ctx context.Context, db *sql.DB, log *slog.Logger) error {
	files, err := fs.Sub(m.Files, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(m.Dialect, db, files, goose.WithTableName(m.Table), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	stored, ours, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > 0 && stored < ours {
		log.Info("migrating the store", "from_schema", stored, "to_schema", ours)
	}
	_, err = provider.Up(ctx)
	return err
}
