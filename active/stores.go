package active

import (
	"context"
	"errors"
	"fmt"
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

func openStore(ctx context.Context, name string, lease time.Duration) (store.Store, error) {
	switch {
	case isPostgres(name):
		s, err := postgres.Open(ctx, name, lease)
		if err != nil {
			return nil, fmt.Errorf("PostgreSQL store: %w", err)
		}
		return s, nil
	case looksRemote(name):
		return nil, errors.New("the store is neither a file nor a URL that starts with postgres://")
	case name == ":memory:":
		return nil, errors.New("a store in memory is not durable: name a file")
	default:
		s, err := sqlite.Open(ctx, name)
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
