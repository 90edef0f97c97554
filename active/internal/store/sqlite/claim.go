package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	sqlite3 "modernc.org/sqlite/lib"
)

var errInUse = errors.New("another orderd is using it; stop that one, or use PostgreSQL for several")

// claimFile creates the file if need be, checks that this build can use it and locks
// it against other servers. It returns the path with links resolved.
func claimFile(ctx context.Context, path string) (string, *flock.Flock, error) {
	if err := createIfMissing(path); err != nil {
		return "", nil, err
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", nil, err
	}
	lock := flock.New(path + lockSuffix)
	if _, err := os.Stat(lock.Path()); err != nil {
		// No lock file is left beside a file that is refused, or in place of one that was deleted.
		if _, _, err := checkFile(ctx, path); err != nil {
			return "", nil, err
		}
		if err := checkUnused(path); err != nil {
			return "", nil, err
		}
		return path, lock, tryLock(lock)
	}
	// The lock comes first, since checkFile must not open a file that this process serves.
	if err := tryLock(lock); err != nil {
		return "", nil, err
	}
	if _, _, err := checkFile(ctx, path); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return path, lock, nil
}

// createIfMissing does not leave it to SQLite, which would make the file readable by all.
func createIfMissing(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err := checkWAL(path, header{empty: true}); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func tryLock(lock *flock.Flock) error {
	locked, err := lock.TryLock()
	if err == nil && !locked {
		return errInUse
	}
	return err
}

// checkFile changes nothing. It does close a descriptor of the file, which drops
// any of SQLite's locks that this process holds on it.
func checkFile(ctx context.Context, path string) (_ header, storedSchema int64, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return header{}, 0, err
	}
	header, err := readHeader(file)
	if err = errors.Join(err, file.Close()); err == nil {
		err = checkWAL(path, header)
	}
	if err == nil {
		storedSchema, err = checkSchema(ctx, path)
	}
	return header, storedSchema, explainDamage(err)
}

func hasContent(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

// checkUnused finds a server whose lock file was deleted, by SQLite's own locks.
func checkUnused(path string) error {
	db, err := connect(path, "rw", "locking_mode(EXCLUSIVE)")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec(`SELECT 1 FROM sqlite_schema LIMIT 1`); codeOf(err) == sqlite3.SQLITE_BUSY {
		return errInUse
	}
	return nil // Opening the store reports whatever else is wrong.
}

const busyTimeout = "busy_timeout(1000)"

// connect opens a pool on the file. Characters such as ? and # in the path stay
// part of its name.
func connect(path, mode string, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"mode": {mode}, "_txlock": {"immediate"}, "_pragma": append(pragmas, busyTimeout)}
	escaped := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	return sql.Open("sqlite", "file:"+escaped+"?"+query.Encode())
}
