package sqlite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Backup writes a snapshot of a store, which may be in use, to a new file.
func Backup(ctx context.Context, path, target string) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	if _, err := os.Lstat(target); err == nil {
		return fmt.Errorf("%s already exists", target)
	}
	db, err := connect(path, "ro", "synchronous(FULL)")
	if err != nil {
		return err
	}
	defer db.Close()
	// readHeader would not do: if this process serves the file, closing a descriptor
	// drops its locks, and the next reader to leave would delete the WAL.
	var id int64
	if err := db.QueryRowContext(ctx, `PRAGMA application_id`).Scan(&id); err != nil {
		return fmt.Errorf("%w (%w)", errForeign, err)
	} else if id != applicationID {
		return errForeign
	}

	// Half a snapshot must never bear the name of a whole one.
	partial, err := os.CreateTemp(filepath.Dir(target), filepath.Base(target)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := partial.Close(); err != nil {
		return err
	}
	absolute, err := filepath.Abs(partial.Name()) // A relative name could pass for a URI.
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `VACUUM INTO ?`, absolute); err != nil {
		return explainDamage(err)
	}
	if err := os.Rename(partial.Name(), target); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	_ = folder.Sync() // Not every system can sync a folder.
	return folder.Close()
}
