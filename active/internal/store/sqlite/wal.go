package sqlite

import (
	"context"
	"errors"
	"fmt"
)

// A walMark, kept in SQLite's user_version, tells whether a store's file is complete without its WAL.
//
// While a server runs, the file says needsWAL and the WAL says complete. To keep it so, the writer
// makes its own checkpoints, each after a commit that says needsWAL. Any other checkpoint makes the
// file complete and marks it so in one step: that of a clean stop, or of the sqlite3 program after a crash.
type walMark uint32

const (
	unmarked walMark = iota // The file is of schema 1 or 2.
	complete
	needsWAL
)

func (m walMark) statement() string { return fmt.Sprintf(`PRAGMA user_version = %d`, m) }

// checkpointAt is the size of the WAL above which its commits are moved into the file.
const checkpointAt = maxWAL / 2

var errWALInUse = errors.New("another program is reading or writing the file")

// checkWAL refuses a file and a WAL that do not belong together. SQLite would open
// them without complaint, and lose commits or corrupt the file.
func checkWAL(path string, file header) error {
	wal := path + walSuffix
	// An unmarked file of one page has even its tables in the WAL.
	incomplete := file.mark == needsWAL || file.mark == unmarked && file.pages == 1
	switch hasWAL := hasContent(wal); {
	case hasWAL && file.empty:
		return fmt.Errorf("the file is empty or missing, but %s holds changes to it: "+
			"put the file back, or move the WAL away to start with an empty store", wal)
	case hasWAL && !file.usesWAL:
		return fmt.Errorf("the file is a backup, but %s holds changes to the store that it replaced: "+
			"move the WAL away to restore the backup", wal)
	case !hasWAL && file.usesWAL && incomplete:
		return fmt.Errorf("its server did not stop cleanly, and %s, which holds the latest commits, is missing or empty: "+
			"put the WAL back, or if it is gone for good, save the rest with `orderd backup` and start on that", wal)
	}
	return nil
}

// tendFiles follows each transaction. It checks the files, makes the checkpoint that the
// transaction was marked for, and decides whether one follows the next.
func (w *writer) tendFiles() error {
	var walBytes int64
	if walBytes, w.misplaced = w.files.check(); w.misplaced != nil {
		// The WAL may have been deleted, so this saves the commits that only it holds.
		_ = w.pragma(`PRAGMA busy_timeout(0)`)
		_ = w.emptyWAL() // The next transaction tries again.
		_ = w.pragma(`PRAGMA ` + busyTimeout)
		return w.misplaced
	}
	keep := int64(checkpointAt)
	if w.files.crowded(walBytes) {
		keep = 0
	}
	if w.nextMark == needsWAL {
		// The next commit cuts the WAL down to keep. Emptied now, it would look lost after a crash.
		_ = w.pragma(fmt.Sprintf(`PRAGMA journal_size_limit = %d; PRAGMA wal_checkpoint(PASSIVE)`, keep))
	}
	w.nextMark = complete
	if file, err := readHeader(w.files.store); walBytes > keep || err == nil && file.mark != needsWAL {
		w.nextMark = needsWAL
	}
	return nil
}

// emptyWAL moves all of the WAL into the file, which is then complete.
func (w *writer) emptyWAL() error {
	// The mark is the WAL's last commit, so it reaches the file only if all the others do.
	w.mark = unmarked
	err := w.pragma(complete.statement())
	var blocked bool
	var frames, moved int
	err = errors.Join(err, w.conn.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&blocked, &frames, &moved))
	if blocked {
		return errWALInUse
	}
	return err
}

func (w *writer) pragma(statements string) error {
	_, err := w.conn.ExecContext(context.Background(), statements)
	return err
}
