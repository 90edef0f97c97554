package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/orderd/orderd/active/internal/store"
)

//go:embed migrations/*.sql
var migrations embed.FS

// schema is the number of the last migration.
const schema = 3

// prepare adapts a config to its server, and brings the store to this build's schema.
func prepare(ctx context.Context, config *pgx.ConnConfig, log *slog.Logger) error {
	var applied, oldest int64
	err := look(ctx, config, func(tx pgx.Tx, homes []string) error {
		if err := adapt(ctx, tx, config, homes); err != nil || len(homes) == 0 {
			return err
		}
		return tx.QueryRow(ctx, `SELECT max(version_id), (SELECT oldest_schema FROM orderd_settings) FROM orderd_migrations`).Scan(&applied, &oldest)
	})
	if err = cmp.Or(err, store.CheckSchema(max(applied, oldest), schema)); err != nil || applied == schema {
		return err
	}
	err = migrate(ctx, config, log)
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasSuffix(cause.Message, "timeout") {
		return fmt.Errorf("the role's timeout ended the migration, so start one replica without a pooler in between: %w", err)
	}
	return err
}

func migrate(ctx context.Context, config *pgx.ConnConfig, log *slog.Logger) error {
	db := stdlib.OpenDB(*config)
	defer db.Close()
	lock, err := lockMigrations(ctx, db)
	if err != nil {
		return err
	}
	defer lock.Rollback() //nolint:errcheck // closing the connection unlocks too

	var clearing sync.WaitGroup
	defer clearing.Wait()
	migrating, stop := context.WithCancel(ctx)
	defer stop()
	clearing.Go(func() { keepEndingFrozen(migrating, config) })

	return store.Migrations{Dialect: goose.DialectPostgres, Table: "orderd_migrations", Files: migrations}.Apply(ctx, db, log)
}

// keepEndingFrozen keeps a migration from waiting for ever on a replica that froze inside
// a transaction. One that only reads is in the way too.
func keepEndingFrozen(ctx context.Context, config *pgx.ConnConfig) {
	const frozenAfter = 5 * time.Second
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if conn, err := connect(ctx, config); err == nil {
			var q script
			q.endFrozen(frozenAfter, writingName, defaultName)
			_ = q.send(ctx, conn) // The next round tries again.
			_ = conn.Close(ctx)
		}
	}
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
			// The transaction now idles, and must not be taken for a frozen one. A statement in the simple
			// protocol also lets go of the last one's snapshot, for which building an index would wait for ever.
			_, err = tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL application_name = 'orderd migrating'`)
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

// Exists reports whether a database holds a store, without creating one.
func Exists(ctx context.Context, url string) (found bool, _ error) {
	config, err := parse(url)
	if err != nil {
		return false, err
	}
	err = look(ctx, config.ConnConfig, func(_ pgx.Tx, homes []string) error {
		found = len(homes) > 0
		return nil
	})
	return found, err
}

// InUse counts the replicas that hold a lease on a store of any schema. It changes nothing.
func InUse(ctx context.Context, url string) (replicas int, _ error) {
	config, err := parse(url)
	if err != nil {
		return 0, err
	}
	err = look(ctx, config.ConnConfig, func(tx pgx.Tx, homes []string) error {
		if len(homes) == 0 {
			return nil
		}
		return tx.QueryRow(ctx, `SELECT count(*) FROM orderd_leases WHERE expires > now()`).Scan(&replicas)
	})
	return replicas, err
}
