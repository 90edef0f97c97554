package active

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/postgres"
	"github.com/orderd/orderd/active/internal/store/sqlite"
)

func isPostgres(name string) bool {
	return strings.HasPrefix(name, "postgres://") || strings.HasPrefix(name, "postgresql://")
}

// looksRemote tells a name that may hold a password from a file's.
func looksRemote(name string) bool {
	return strings.Contains(name, "://") || strings.Contains(name, "host=")
}

// openOrCreate says when it makes a new store, since a mistyped name would
// otherwise look as if every call had been lost.
func openOrCreate(ctx context.Context, config Config) (store.Store, error) {
	missing := checkExists(ctx, config.Store)
	if isPostgres(config.Store) && missing != nil && !errors.Is(missing, errNoStore) {
		return nil, fmt.Errorf("PostgreSQL store: %w", missing)
	}
	s, err := openStore(ctx, config.Store, config.Lease, openFile, config.Logger)
	if err != nil || missing == nil {
		return s, err
	}
	place, _ := filepath.Abs(config.Store)
	if isPostgres(config.Store) {
		place = postgres.Describe(config.Store)
	}
	config.Logger.Info("created a new, empty store", "store", place)
	return s, nil
}

var errNoStore = errors.New("holds no orderd store")

// checkExists returns an error unless a store has been created under the name.
func checkExists(ctx context.Context, name string) error {
	if isPostgres(name) {
		exists, err := postgres.Exists(ctx, name)
		if err == nil && !exists {
			return fmt.Errorf("the database %w", errNoStore)
		}
		return err
	}
	if looksRemote(name) {
		return nil // It may hold a password, and openStore refuses it without quoting it.
	}
	file, err := os.Stat(name)
	if err == nil && file.Size() == 0 {
		return fmt.Errorf("%s %w", name, errNoStore)
	}
	return err
}

// A fileOpener opens a SQLite store.
type fileOpener func(ctx context.Context, path string, log *slog.Logger) (store.Store, error)

func openFile(ctx context.Context, path string, log *slog.Logger) (store.Store, error) {
	return sqlite.Open(ctx, path, log)
}

func openStore(ctx context.Context, name string, lease time.Duration, open fileOpener, log *slog.Logger) (store.Store, error) {
	switch {
	case isPostgres(name):
		s, err := postgres.Open(ctx, name, lease, log)
		if err != nil {
			return nil, fmt.Errorf("PostgreSQL store: %w", err)
		}
		return s, nil
	case looksRemote(name):
		return nil, errors.New("the store is neither a file nor a URL that starts with postgres://")
	case name == ":memory:":
		return nil, errors.New("a store in memory is not durable: name a file")
	default:
		s, err := open(ctx, name, log)
		if err != nil {
			return nil, fmt.Errorf("store %s: %w", name, err)
		}
		return s, nil
	}
}

// Backup writes a snapshot of a SQLite store, which may be in use, to a new file.
func Backup(ctx context.Context, store, file string) error {
	if looksRemote(store) {
		return errors.New("only a SQLite store can be backed up this way; for PostgreSQL use pg_dump")
	}
	if err := sqlite.Backup(ctx, store, file); err != nil {
		return fmt.Errorf("back up %s: %w", store, err)
	}
	return nil
}
