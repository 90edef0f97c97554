package sqlite

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/orderd/orderd/active/internal/store/storetest"
)

// getOFDLock is F_OFD_GETLK, which unlike F_GETLK sees this process's own locks.
const getOFDLock = 36

func TestABackupLeavesTheServersLocksInPlace(t *testing.T) {
	d, s := drive(t)
	d.Check(Backup(t.Context(), s.path, filepath.Join(t.TempDir(), "backup.db")))
	file, err := os.Open(s.path)
	d.Check(err)
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Whence: io.SeekStart}
	d.Check(syscall.FcntlFlock(file.Fd(), getOFDLock, &lock))
	if lock.Type == syscall.F_UNLCK {
		t.Error("the store is open, and its file is not locked")
	}
}

// Whether a call is promoted depends on the counts, so a count that is too low would strand one.
func TestACommitCountsEvenIfAFileWasAwayForAMoment(t *testing.T) {
	d, s := drive(t)
	lock := s.path + lockSuffix
	d.Check(os.Rename(lock, lock+".away"))
	if _, err := s.Commit(t.Context(), d.Batch(0, storetest.Call(storetest.Get, "k"))); err == nil {
		t.Fatal("the commit was reported")
	}
	d.Check(os.Rename(lock+".away", lock))
	stored, err := s.Count(t.Context())
	if d.Check(err); s.currentTally().ByMethod()[storetest.Get].Queued != int64(stored) {
		t.Errorf("%d calls are stored, and the counts are %+v", stored, s.currentTally())
	}
}
