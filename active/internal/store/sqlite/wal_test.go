package sqlite

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orderd/orderd/active/internal/store/storetest"
)

func TestWhichFilesAndWALsBelongTogether(t *testing.T) {
	for name, test := range map[string]struct {
		file                header
		withWAL, withoutWAL string // What the refusal says, if there is one.
	}{
		"new":                           {header{empty: true}, "the file is empty", ""},
		"a snapshot":                    {header{pages: 9, mark: complete}, "is a backup", ""},
		"a snapshot from a checkpoint":  {header{pages: 9, mark: needsWAL}, "is a backup", ""},
		"stopped":                       {header{usesWAL: true, pages: 9, mark: complete}, "", ""},
		"crashed":                       {header{usesWAL: true, pages: 9, mark: needsWAL}, "", "is missing"},
		"crashed as it was created":     {header{usesWAL: true, pages: 1, mark: complete}, "", ""},
		"of schema 2":                   {header{usesWAL: true, pages: 9}, "", ""},
		"of schema 2, and has no table": {header{usesWAL: true, pages: 1}, "", "is missing"},
	} {
		for wal, want := range map[string]string{"commits": test.withWAL, "": test.withoutWAL} {
			path := filepath.Join(t.TempDir(), "orderd.db")
			if err := os.WriteFile(path+walSuffix, []byte(wal), 0o600); err != nil {
				t.Fatal(err)
			}
			if err := checkWAL(path, test.file); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%s, with a WAL of %q: got %v, want %q", name, wal, err, want)
			}
		}
	}
}

// crash returns the path of a copy of some of a store's files, as a kill would leave them.
func crash(d *storetest.Driver, path string, suffixes ...string) string {
	d.Helper()
	crashed := filepath.Join(d.TempDir(), "orderd.db")
	for _, suffix := range suffixes {
		// The file is closed late, since that drops the store's locks.
		file, err := os.Open(path + suffix)
		d.Check(err)
		d.Cleanup(func() { file.Close() })
		var content bytes.Buffer
		_, err = content.ReadFrom(file)
		d.Check(err)
		d.Check(os.WriteFile(crashed+suffix, content.Bytes(), 0o600))
	}
	return crashed
}

func TestAFileNeedsItsWALAfterAnyCheckpoint(t *testing.T) {
	for name, checkpoint := range map[string]func(*storetest.Driver, *Store){
		"the first": func(*storetest.Driver, *Store) {},
		"of a long WAL": func(d *storetest.Driver, _ *Store) {
			big := storetest.Call(storetest.Get, "")
			big.Request = make([]byte, checkpointAt)
			d.Add(big)
		},
		"of another program": func(d *storetest.Driver, s *Store) { execOn(d.T, s.path, `PRAGMA wal_checkpoint(TRUNCATE)`) },
	} {
		t.Run(name, func(t *testing.T) {
			d, s := drive(t)
			checkpoint(d, s)
			for range 4 {
				d.Add(storetest.Call(storetest.Get, ""))
			}
			last := d.Add(storetest.Call(storetest.Put, "last"))[0]
			if wal, err := os.Stat(s.path + walSuffix); err != nil || wal.Size() > checkpointAt {
				t.Errorf("the WAL was not cut down (%v)", err)
			}
			if _, err := Open(t.Context(), crash(d, s.path, ""), slog.Default()); err == nil || !strings.Contains(err.Error(), "is missing") {
				t.Fatalf("the file alone: %v", err)
			}

			// Another program that looks at the crashed store moves the WAL into it.
			looked := crash(d, s.path, "", walSuffix)
			execOn(t, looked, `SELECT count(*) FROM calls`)
			if hasContent(looked + walSuffix) {
				t.Fatal("the WAL is still there")
			}
			storetest.Drive(t, nil, opener(t, looked), "owner").Stored(last)
		})
	}
}

func TestACrashRightAfterACheckpointLeavesAWALThatAnotherProgramCanMoveIn(t *testing.T) {
	for _, longReader := range []bool{false, true} {
		d, s := drive(t)
		if longReader {
			rows, err := s.readers.QueryContext(t.Context(), `SELECT name FROM sqlite_schema`)
			d.Check(err)
			defer rows.Close()
			rows.Next()
			d.Check(rows.Err())
		}
		big := storetest.Call(storetest.Get, "")
		big.Request = make([]byte, checkpointAt)
		d.Add(big)
		last := d.Add(storetest.Call(storetest.Put, "last"))[0]

		looked := crash(d, s.path, "", walSuffix)
		execOn(t, looked, `SELECT count(*) FROM calls`)
		storetest.Drive(t, nil, opener(t, looked), "owner").Stored(last)
	}
}
