package sqlite

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A walMark, kept in SQLite's user_version, tells whether a store's file is complete without its WAL.
//
// While a server runs, the file says needsWAL and the WAL says complete. To keep it so, the writer
// makes its own checkpoints, each between two commits that only set the mark. Any other checkpoint makes the
// file complete and marks it so in one step: that of a clean stop, or of the sqlite3 program after a crash.
type walMark uint32

const (
	unmarked walMark = iota // The file is of schema 1 or 2.
	complete
	needsWAL
)

func (m walMark) statement() string { return fmt.Sprintf(`PRAGMA user_version = %d`, m) }

const (
	// checkpointAt is the size of the WAL above which its commits are moved into the file.
	checkpointAt = maxWAL / 2
	// checkpointPause follows a checkpoint that a reader or a full disk held up, so that not every commit pays for one.
	checkpointPause = 100 * time.Millisecond
)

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

// tendFiles follows each transaction. It checks the files, and makes a checkpoint if one is due.
func (w *writer) tendFiles() error {
	var walBytes int64
	if walBytes, w.misplaced = w.files.check(); w.misplaced != nil {
		// The WAL may have been deleted, so this saves the commits that only it holds.
		_ = w.pragma(`PRAGMA busy_timeout(0)`)
		_ = w.emptyWAL() // The next transaction tries again.
		_ = w.pragma(`PRAGMA ` + busyTimeout)
		return w.misplaced
	}
	if keep, due := w.checkpointDue(walBytes); (due || !w.heldUp.IsZero()) && time.Since(w.heldUp) > checkpointPause {
		w.heldUp = time.Time{}
		err := w.checkpoint(keep)
		walBytes, _ = w.files.check()
		if _, stillDue := w.checkpointDue(walBytes); stillDue || err != nil {
			w.heldUp = time.Now()
		}
	}
	return nil
}

// checkpointDue also returns how long the WAL may be.
func (w *writer) checkpointDue(walBytes int64) (keep int64, due bool) {
	if !w.files.crowded(walBytes) {
		keep = checkpointAt
	}
	file, err := readHeader(w.files.store)
	return keep, walBytes > keep || err == nil && file.mark != needsWAL
}

// checkpoint moves the WAL into the file, as far as readers allow, without waiting for them.
// Its last commit starts the WAL over and cuts it down to keep. Emptied, it would look lost after a crash.
func (w *writer) checkpoint(keep int64) error {
	return errors.Join(
		w.pragma(needsWAL.statement()),
		w.pragma(fmt.Sprintf(`PRAGMA journal_size_limit = %d; PRAGMA wal_checkpoint(PASSIVE)`, keep)),
		w.pragma(complete.statement()))
}

// emptyWAL moves all of the WAL into the file, which is then complete.
func (w *writer) emptyWAL() error {
	// The mark is the WAL's last commit, so it reaches the file only if all the others do.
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
