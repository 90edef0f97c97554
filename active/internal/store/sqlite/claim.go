package sqlite

import (
	"bytes"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	sqlite3 "modernc.org/sqlite/lib"
)

// applicationID marks a database file as ours. It reads "ordd".
const applicationID = 0x6f726464

var (
	errForeign = errors.New("the file is not an orderd store")
	errInUse   = errors.New("another orderd is using it; stop that one, or use PostgreSQL for several")
)

// claimFile creates the file if need be, checks that it is ours and locks it
// against other servers. It returns the path with links resolved.
func claimFile(path string) (string, *flock.Flock, error) {
	if err := checkNoOrphanedWAL(path); err != nil {
		return "", nil, err
	}
	// SQLite would create it readable by all. An existing file is left for later:
	// closing a descriptor drops the locks that this process holds on it.
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return "", nil, err
		}
		file.Close()
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", nil, err
	}
	lock := flock.New(path + lockSuffix)
	if _, err := os.Stat(lock.Path()); err != nil {
		// No lock file is left beside a stranger's file, or in place of one that was deleted.
		if err := checkHeader(path); err != nil {
			return "", nil, err
		}
		if err := checkUnused(path); err != nil {
			return "", nil, err
		}
	}
	if locked, err := lock.TryLock(); err != nil {
		return "", nil, err
	} else if !locked {
		return "", nil, errInUse
	}
	if err := checkHeader(path); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return path, lock, nil
}

// checkNoOrphanedWAL refuses to make a new store where a WAL holds the latest
// commits of an old one. SQLite would discard it.
func checkNoOrphanedWAL(path string) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if hasContent(path+walSuffix) && !hasContent(path) {
		return fmt.Errorf("the file is empty or missing, but %s holds changes to it: "+
			"put the file back, or move the WAL away to start with an empty store", path+walSuffix)
	}
	return nil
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

// checkHeader accepts an empty file or one of ours. It reads the bytes itself,
// because SQLite may recover or checkpoint a database that it opens.
func checkHeader(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var header [100]byte
	switch _, err := io.ReadFull(file, header[:]); {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errForeign
	case err != nil:
		return err
	}
	if !bytes.HasPrefix(header[:], []byte("SQLite format 3\x00")) || binary.BigEndian.Uint32(header[68:]) != applicationID {
		return errForeign
	}
	return nil
}

const busyTimeout = "busy_timeout(1000)"

// connect opens a pool on the file. Characters such as ? and # in the path stay
// part of its name.
func connect(path, mode string, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"mode": {mode}, "_txlock": {"immediate"}, "_pragma": append(pragmas, busyTimeout)}
	escaped := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	return sql.Open("sqlite", "file:"+escaped+"?"+query.Encode())
}
