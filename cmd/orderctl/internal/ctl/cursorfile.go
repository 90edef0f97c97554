package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/orderd/orderd/internal/textfile"
)

// longestCursorFile is far more than any cursor needs.
const longestCursorFile = 1024

// A cursorFile keeps one reader's place in the event feed.
type cursorFile struct {
	path   string
	cursor string // What the file holds. Empty if it is missing or blank.
	lock   *flock.Flock
}

func openCursorFile(path string) (*cursorFile, error) {
	// Saving replaces the file, which must not happen to a link or a device.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > longestCursorFile) {
		return nil, fmt.Errorf("%s is not a file that holds a cursor", path)
	}
	// The lock needs a file of its own, which is never replaced.
	file := &cursorFile{path: path, lock: flock.New(path + ".lock")}
	if locked, err := file.lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("another orderctl is using %s; give each reader a file of its own", path))
	}
	content, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		file.close()
		return nil, err
	}
	file.cursor = strings.TrimSpace(content)
	return file, nil
}

// save replaces the file, which holds the old cursor or the new one whenever the
// process or the machine stops.
func (f *cursorFile) save(cursor string) error {
	if cursor == f.cursor {
		return nil
	}
	draft, err := os.Create(f.path + ".new")
	if err == nil {
		_, err = draft.WriteString(cursor + "\n")
		err = cmp.Or(err, draft.Sync(), draft.Close())
	}
	if err == nil {
		err = os.Rename(draft.Name(), f.path)
	}
	if err != nil {
		return fmt.Errorf("saving the cursor %s: %w", cursor, err)
	}
	f.cursor = cursor
	return nil
}

func (f *cursorFile) close() { _ = f.lock.Unlock() }
