// Package released gives tests and the benchmark the last release, from the
// project's git history.
package released

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// Commit is the release that the project stays compatible with.
const Commit = "c9a918b4704b2258287384f77a1dddd868945a28"

// ErrNoHistory means that a revision cannot be had here, as in a shallow clone
// or an unpacked archive.
var ErrNoHistory = errors.New("needs git and a clone whose history has the revision")

// Unpack writes the source of a revision, such as Commit, to dir, from the history of a checkout.
func Unpack(ctx context.Context, checkout, revision, dir string) error {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", "-C", checkout, "archive", "--format=zip", "--end-of-options", revision)
	cmd.Stderr = &complaints
	archive, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%w %s: %w: %s", ErrNoHistory, revision, err, bytes.TrimSpace(complaints.Bytes()))
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}
