package sqlite

import (
	"bytes"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		return opener(t, filepath.Join(t.TempDir(), "a b?c#d%20.db"))
	})
}

func opener(t *testing.T, path string) func() (store.Store, error) {
	return func() (store.Store, error) { return Open(t.Context(), path, slog.Default()) }
}

func drive(t *testing.T) (*storetest.Driver, *Store) {
	d := storetest.Drive(t, nil, opener(t, filepath.Join(t.TempDir(), "orderd.db")), "owner")
	return d, d.Store.(*Store)
}

// No crash short of a power cut tells FULL from NORMAL.
func TestCommitsAreSynced(t *testing.T) {
	d, s := drive(t)
	var synchronous int
	var journal string
	d.Check(s.writer.conn.QueryRowContext(t.Context(), `SELECT * FROM pragma_synchronous, pragma_journal_mode`).Scan(&synchronous, &journal))
	if synchronous != 2 || journal != "wal" {
		t.Errorf("synchronous is %d and the journal %q, want 2 (FULL) and wal", synchronous, journal)
	}
}

func execOn(t *testing.T, path, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(statement); err != nil {
		t.Fatal(err)
	}
}

// closedStore returns the path of a store on which a statement has been run.
func closedStore(t *testing.T, statement string) string {
	path := filepath.Join(t.TempDir(), "orderd.db")
	s, err := Open(t.Context(), path, slog.Default())
	if err == nil {
		err = s.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	execOn(t, path, statement)
	return path
}

func TestRefusedFilesAreUntouched(t *testing.T) {
	_, inUse := drive(t)
	text, foreign := filepath.Join(t.TempDir(), "notes.txt"), filepath.Join(t.TempDir(), "other.db")
	if err := os.WriteFile(text, []byte("shopping list"), 0o600); err != nil {
		t.Fatal(err)
	}
	execOn(t, foreign, `CREATE TABLE calls (number)`)
	for path, want := range map[string]string{
		inUse.path: "another orderd is using it",
		text:       "not an orderd store",
		foreign:    "not an orderd store",
		closedStore(t, `UPDATE settings SET oldest_schema = 99`):                         "upgrade orderd",
		closedStore(t, `INSERT INTO migrations (version_id, is_applied) VALUES (99, 1)`): "upgrade orderd",
	} {
		before, _ := os.ReadFile(path)
		if _, err := Open(t.Context(), path, slog.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
		if after, err := os.ReadFile(path); err != nil || !bytes.Equal(before, after) {
			t.Errorf("%s was changed (%v)", path, err)
		}
	}
}

func TestTheWALStartsOverDespiteReaders(t *testing.T) {
	d, s := drive(t)
	big := storetest.Call(storetest.Get, "")
	big.Request = make([]byte, 8<<20)
	d.Add(big)
	walSize := func() int64 {
		wal, err := os.Stat(s.path + "-wal")
		d.Check(err)
		return wal.Size()
	}
	d.Check(s.query(t.Context(), `SELECT seq FROM calls`, nil, func(*sql.Rows) error {
		for walSize() < maxWAL {
			d.Add(big)
		}
		return nil
	}))
	d.Check(s.Maintain(t.Context()))
	d.Add(storetest.Call(storetest.Get, ""))
	if size := walSize(); size >= maxWAL {
		t.Errorf("the WAL still has %d bytes", size)
	}
}
