package postgres

import (
	"context"
	"database/sql"
	"embed"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/orderd/orderd/active/internal/store"
)

//go:embed migrations/*.sql
var migrations embed.FS

// schema is the number of the last migration.
const schema = 3

func migrate(ctx context.Context, config *pgx.ConnConfig) error {
	db := stdlib.OpenDB(*config)
	defer db.Close()
	lock, err := lockMigrations(ctx, db)
	if err != nil {
		return err
	}
	defer lock.Rollback() //nolint:errcheck // closing the connection unlocks too
	if err := checkSchema(ctx, db); err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName("orderd_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// lockMigrations returns a transaction that holds the lock. Goose's own is a
// session's, which a pooler would hand to others. Waiters hold no connection,
// so that they leave a small pool enough for the one that migrates.
func lockMigrations(ctx context.Context, db *sql.DB) (*sql.Tx, error) {
	for {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return nil, err
		}
		var locked bool
		err = tx.QueryRowContext(ctx, `SELECT pg_try_advisory_xact_lock(`+migrationLock+`)`).Scan(&locked)
		if locked {
			// A statement in the simple protocol lets go of the last one's snapshot.
			// Building an index concurrently would wait for that for ever.
			_, err = tx.ExecContext(ctx, `SELECT`)
		}
		if locked && err == nil {
			return tx, nil
		}
		if _ = tx.Rollback(); err != nil {
			return nil, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func checkSchema(ctx context.Context, db *sql.DB) error {
	if found, err := migrated(ctx, db); err != nil || !found {
		return err
	}
	var oldest int64
	if err := db.QueryRowContext(ctx, `SELECT oldest_schema FROM orderd_settings`).Scan(&oldest); err != nil {
		return err
	}
	return store.CheckSchema(oldest, schema)
}

// Exists reports whether a database holds a store, without creating one.
func Exists(ctx context.Context, url string) (bool, error) {
	config, err := parse(url)
	if err != nil {
		return false, err
	}
	db := stdlib.OpenDB(*config.ConnConfig)
	defer db.Close()
	return migrated(ctx, db)
}

// InUse counts the replicas that hold a lease on a store of any schema. It changes nothing.
func InUse(ctx context.Context, url string) (replicas int, err error) {
	config, err := parse(url)
	if err != nil {
		return 0, err
	}
	db := stdlib.OpenDB(*config.ConnConfig)
	defer db.Close()
	if found, err := migrated(ctx, db); err != nil || !found {
		return 0, err
	}
	err = db.QueryRowContext(ctx, `SELECT count(*) FROM orderd_leases WHERE expires > now()`).Scan(&replicas)
	return replicas, err
}

func migrated(ctx context.Context, db *sql.DB) (found bool, err error) {
	err = db.QueryRowContext(ctx, `SELECT to_regclass('orderd_settings') IS NOT NULL`).Scan(&found)
	return found, err
}
