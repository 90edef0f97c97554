package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// applicationID marks a database file as ours. It reads "ordd".
const applicationID = 0x6f726464

var errForeign = errors.New("the file is not an orderd store")

// claimFile creates the file if need be, checks that it is ours and locks it
// against other servers. It returns the path with links resolved.
func claimFile(path string) (string, *flock.Flock, error) {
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
	lock := flock.New(path + ".lock")
	if _, err := os.Stat(lock.Path()); err != nil {
		// Leave no lock file beside a stranger's.
		if err := checkHeader(path); err != nil {
			return "", nil, err
		}
	}
	if locked, err := lock.TryLock(); err != nil {
		return "", nil, err
	} else if !locked {
		return "", nil, errors.New("another orderd is using it; stop that one, or use PostgreSQL for several")
	}
	if err := checkHeader(path); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return path, lock, nil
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

// connect opens a pool on the file. Characters such as ? and # in the path stay
// part of its name.
func connect(path, mode string, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"mode": {mode}, "_txlock": {"immediate"}, "_pragma": append(pragmas, "busy_timeout(1000)")}
	escaped := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	return sql.Open("sqlite", "file:"+escaped+"?"+query.Encode())
}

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
	// Not checkHeader: if this process serves the file, closing a descriptor
	// would drop its locks, and the next reader to leave would delete the WAL.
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
	absolute, err := filepath.Abs(partial.Name()) // a relative name could pass for a URI
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `VACUUM INTO ?`, absolute); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), target); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	_ = folder.Sync() // not every system can sync a folder
	return folder.Close()
}
