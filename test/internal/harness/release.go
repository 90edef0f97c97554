package harness

import (
	"context"
	"errors"
	"flag"
	"path/filepath"
	"sync"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/internal/testenv/released"
)

var againstRelease = flag.Bool("release", false, "test the released orderd and orderctl instead of this checkout's")

var unpackRelease = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(binDir, "release")
	return dir, released.Unpack(context.Background(), root, released.Commit, dir)
})

// ReleasedSource returns a directory that holds the source of the release. The
// test skips in a checkout that lacks the history.
func ReleasedSource(t testing.TB) string {
	t.Helper()
	dir, err := unpackRelease()
	if errors.Is(err, released.ErrNoHistory) {
		testenv.Missing(t, err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	return dir
}

// Source returns the directory of the source under test: this checkout, or with
// the -release flag, the release.
func Source(t testing.TB) string {
	t.Helper()
	if *againstRelease {
		return ReleasedSource(t)
	}
	return root
}

// ReleasedOrderd returns the path of the released orderd.
func ReleasedOrderd(t testing.TB) string {
	t.Helper()
	return program{ReleasedSource(t), "./cmd/orderd"}.binary(t)
}

// StartReleased is Start for the released orderd.
func StartReleased(t testing.TB, flags ...string) *Server {
	t.Helper()
	return start(t, ReleasedOrderd(t), nil, flags)
}
