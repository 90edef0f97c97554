package sqlite

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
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
