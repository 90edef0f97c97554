package sqlite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// What follows the store's path in the names of its other files.
const (
	walSuffix  = "-wal"
	shmSuffix  = "-shm"
	lockSuffix = ".lock"
)

// files are a store's files as they were when it was opened. A process can go on
// writing to a file that has been deleted, and what it writes there is lost.
type files struct {
	path   string
	opened map[string]os.FileInfo // By suffix.
	// store is for reading the header. Closing it drops SQLite's locks, so it outlives the connections.
	store *os.File
}

func noteFiles(path string) (f files, err error) {
	f = files{path: path, opened: map[string]os.FileInfo{}}
	for _, suffix := range []string{"", walSuffix, shmSuffix, lockSuffix} {
		info, err := os.Stat(path + suffix)
		if err != nil {
			return f, err
		}
		f.opened[suffix] = info
	}
	f.store, err = os.Open(path)
	return f, err
}

// check returns an error unless each name still leads to the file that is open.
func (f files) check() (walBytes int64, _ error) {
	for suffix, opened := range f.opened {
		switch current, err := os.Stat(f.path + suffix); {
		case errors.Is(err, os.ErrNotExist), err == nil && !os.SameFile(opened, current):
			return 0, fmt.Errorf(`%s was deleted, moved or replaced under the running server; read "Deleted files" in docs/sqlite.md before you stop it`, f.path+suffix)
		case err != nil:
			return 0, err
		case suffix == walSuffix:
			walBytes = current.Size()
		}
	}
	return walBytes, nil
}

// crowded reports whether the disk will soon lack the room for a checkpoint, which
// may grow the store by as much as the WAL holds. A WAL that has filled the disk
// could never be emptied.
func (f files) crowded(walBytes int64) bool {
	free, err := freeBytes(filepath.Dir(f.path))
	return err == nil && free < 2*walBytes
}

// explainDamage adds what to do to SQLite's "malformed".
func explainDamage(err error) error {
	if code := codeOf(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
		return fmt.Errorf(`the store's file is damaged; see "A damaged file" in docs/sqlite.md: %w`, err)
	}
	return err
}

// codeOf returns SQLite's primary result code, or zero if err is not SQLite's.
func codeOf(err error) int {
	if cause, ok := errors.AsType[*sqlite.Error](err); ok {
		return cause.Code() & 0xff
	}
	return 0
}
