package sqlite

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/orderd/orderd/active/internal/store"
)

// OpenSource opens a store to be copied. Open would convert a snapshot or a store of an earlier
// schema, which may be the only way back, so those are read from a duplicate that Close removes.
func OpenSource(ctx context.Context, path string, log *slog.Logger) (_ store.Store, err error) {
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	source := &duplicate{lock: flock.New(path + lockSuffix)}
	// Without a lock file no server takes commits, and the folder of a backup may be read-only.
	if _, err := os.Stat(source.lock.Path()); err == nil {
		if err := tryLock(source.lock); err != nil {
			return nil, err
		}
	}
	file, stored, err := checkFile(ctx, path)
	if err == nil && file.usesWAL && stored == schema {
		_ = source.lock.Close() // Open takes it again.
		return Open(ctx, path, log)
	}
	if err == nil {
		err = source.fill(ctx, path, file, log)
	}
	if err != nil {
		return nil, errors.Join(err, source.discard())
	}
	return source, nil
}

// A duplicate stands in for a store that must not change.
type duplicate struct {
	*Store
	lock   *flock.Flock // of the original
	folder string
}

func (d *duplicate) fill(ctx context.Context, original string, file header, log *slog.Logger) (err error) {
	// Only the owner can enter the folder. It is beside the original if possible, where the same data is kept already.
	pattern := filepath.Base(original) + ".copy-*"
	if d.folder, err = os.MkdirTemp(filepath.Dir(original), pattern); err != nil {
		if d.folder, err = os.MkdirTemp("", pattern); err != nil {
			return err
		}
	}
	path := filepath.Join(d.folder, "orderd.db")
	if err := Backup(ctx, original, path); err != nil {
		return err
	}
	if file.usesWAL { // The original is no snapshot, so its duplicate must not pass for one.
		db, err := connect(path, "rw")
		if err != nil {
			return err
		}
		_, err = db.ExecContext(ctx, complete.statement()+`; PRAGMA journal_mode = WAL`)
		if err := errors.Join(err, db.Close()); err != nil {
			return err
		}
	}
	d.Store, err = Open(ctx, path, log)
	return err
}

func (d *duplicate) Close() error { return errors.Join(d.Store.Close(), d.discard()) }

func (d *duplicate) discard() error { return errors.Join(os.RemoveAll(d.folder), d.lock.Close()) }
