package test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

// copyUntouched copies a SQLite store, and checks that it and its WAL stay as they were, with no duplicate beside them.
func copyUntouched(t *testing.T, source string) (target string) {
	t.Helper()
	contents := func() []byte {
		file, err := os.ReadFile(source)
		noError(t, err)
		wal, _ := os.ReadFile(source + "-wal") // There may be none.
		return append(file, wal...)
	}
	before, target := contents(), newSQLitePath(t)
	mustRun(t, "copy", "--from", source, "--to", target)
	wantRefusal(t, "not empty", "copy", "--from", source, "--to", target)
	wantRefusal(t, "the same store", "copy", "--from", source, "--to", filepath.Dir(source)+"/./"+filepath.Base(source))
	if !bytes.Equal(contents(), before) {
		t.Error("the copy changed its source")
	}
	if left, _ := filepath.Glob(source + ".copy-*"); left != nil {
		t.Errorf("the copy left %v behind", left)
	}
	return target
}

func TestACopyLeavesASnapshotAsItWas(t *testing.T) {
	live, snapshot := harness.Start(t), newSQLitePath(t)
	stubsOf(t, live.Conn()).order(1)
	mustRun(t, "backup", "--store", live.Store, snapshot)
	wantRestored(t, harness.Start(t, "--store", copyUntouched(t, snapshot)), true)
}

func TestACopyLeavesAnOlderStoreAsItWas(t *testing.T) {
	for _, test := range []struct {
		name, fixture     string
		stopped, restored bool
	}{
		{"a snapshot of schema 1", "schema-1", false, true},
		{"a snapshot of schema 2", "schema-2", false, true},
		{"a killed store", "schema-1-killed", false, false},
		{"a stopped store", "schema-2", true, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			source := loadSQLite(t, fixtures+"/"+test.fixture+"/sqlite.db")
			if test.stopped { // These two bytes of the header say that the file has been served.
				file, err := os.ReadFile(source)
				noError(t, err)
				file[18], file[19] = 2, 2
				noError(t, os.WriteFile(source, file, 0o600))
			}
			server := harness.Start(t, "--store", copyUntouched(t, source), "--no-backend")
			server.Stop()
			if got := strings.Contains(server.Log(), "restored backup"); got != test.restored {
				t.Errorf("the copy counts as a restored backup: %t", got)
			}
		})
	}
}
