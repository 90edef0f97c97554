package sqlite

import (
	"database/sql"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/orderd/orderd/active/internal/store/storetest"
)

func restored(t *testing.T, path string) bool {
	t.Helper()
	d := storetest.Drive(t, nil, opener(t, path), "owner")
	settings, err := d.Store.Settings(t.Context())
	d.Check(err)
	return settings.Restored
}

func TestNoCrashInTheFirstStartHidesThatAStoreIsASnapshot(t *testing.T) {
	d, s := drive(t)
	d.Add(storetest.Call(storetest.Put, "k"))
	snapshot := filepath.Join(t.TempDir(), "snapshot.db")
	d.Check(Backup(t.Context(), s.path, snapshot))

	// With a small cache, part of a transaction reaches the file before its commit.
	db, err := connect(snapshot, "rw", "cache_size(1)")
	d.Check(err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	_, err = db.Exec(`BEGIN; UPDATE calls SET request = zeroblob(1000000)`)
	d.Check(err)
	if !restored(t, crash(d, snapshot, "", "-journal")) {
		t.Error("not restored after a crash in the migration")
	}
	_, err = db.Exec(`ROLLBACK`)
	d.Check(err)

	// The file must still be a snapshot if the start gets no further than this.
	_, err = db.Exec(`CREATE TRIGGER fail BEFORE UPDATE OF restored ON settings BEGIN SELECT raise(FAIL, 'crash'); END`)
	d.Check(err)
	if _, err := Open(t.Context(), snapshot, slog.Default()); err == nil {
		t.Fatal("the store opened without being marked")
	}
	_, err = db.Exec(`DROP TRIGGER fail`)
	d.Check(err)
	d.Check(db.Close())
	if !restored(t, snapshot) {
		t.Error("not restored after a start that ended before the mark")
	}
}

// migrated returns a store that had the rows of some statements in the tables of schema 2.
func migrated(t *testing.T, statements string) *sql.DB {
	t.Helper()
	db, err := connect(filepath.Join(t.TempDir(), "orderd.db"), "rwc")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	files, _ := fs.Sub(migrations, "migrations")
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithTableName("migrations"))
	if err == nil {
		_, err = provider.UpTo(t.Context(), 2)
	}
	if err == nil {
		_, err = db.Exec(statements)
	}
	if err == nil {
		err = migrate(t.Context(), db, slog.Default())
	}
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func TestTheMigrationRepairsWhatSchema1Left(t *testing.T) {
	const far = 9_000_000_000_000_000
	rows := fmt.Sprintf(`
		INSERT INTO calls (seq, state, due, alarm, id, method, keyed, key, grp, once, revision, attempts, spent, position, suspect, owner, finished, trace)
		SELECT *, '', '', 0, '', '', 0, 0, 0, 0, 0, 0, '', 0, '' FROM (VALUES
			(1, 3, %[1]d, 0), -- in its pause
			(2, 3, 5, 0),     -- past its pause
			(3, 1, 5, 7));    -- expiring, or with an alarm that schema 1 did not clear
		INSERT INTO feed (time) VALUES (5);
		INSERT INTO subscribers VALUES ('mail', 'cursor');`, far)
	for oldest, want := range map[int]string{
		1: fmt.Sprintf("alarms %d,0,0; feed 0; cursor beginning; old indexes 0", far),
		2: fmt.Sprintf("alarms %d,0,7; feed 0,5; cursor cursor; old indexes 0", far),
	} {
		var got string
		err := migrated(t, fmt.Sprint(rows, `UPDATE settings SET oldest_schema = `, oldest)).QueryRow(`
			SELECT format('alarms %s; feed %s; cursor %s; old indexes %d',
				(SELECT group_concat(alarm ORDER BY seq) FROM calls), (SELECT group_concat(time ORDER BY number) FROM feed), (SELECT cursor FROM subscribers),
				(SELECT count(*) FROM sqlite_schema WHERE name IN ('calls_ready', 'calls_in_line')))`).Scan(&got)
		if err != nil || got != want {
			t.Errorf("with oldest_schema %d: got %q (%v), want %q", oldest, got, err, want)
		}
	}
}
