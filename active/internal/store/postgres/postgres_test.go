package postgres

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const lease = 10 * time.Second

func opener(t *testing.T, url string) func() (store.Store, error) {
	return func() (store.Store, error) { return Open(t.Context(), url, lease, slog.Default()) }
}

func drive(t *testing.T, url, owner string) (*storetest.Driver, *Store) {
	d := storetest.Drive(t, nil, opener(t, url), owner)
	return d, d.Store.(*Store)
}

// The next migration can shut this build out only if every write names its schema. So here
// the triggers refuse a write that names none, which they otherwise take for an operator's.
func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		url := testenv.Postgres(t)
		drive(t, url, "first")
		testenv.Exec(t, url, `
			DELETE FROM orderd_leases;
			CREATE OR REPLACE FUNCTION orderd_refuse_other_schemas() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				ASSERT current_setting('orderd.schema', true) <> '', 'a write to ' || TG_TABLE_NAME || ' names no schema';
				RETURN NULL;
			END $$`)
		return opener(t, url)
	})
}

func TestAMultiHostURLSkipsADeadHost(t *testing.T) {
	d, _ := drive(t, strings.Replace(testenv.Postgres(t), "@", "@127.0.0.1:1,", 1), "owner")
	added := d.Add(storetest.Call(storetest.Put, "k"))
	d.Expect(d.Claim(1), added...)
}

func TestALaterSchemaIsRefused(t *testing.T) {
	for _, later := range []string{
		`INSERT INTO orderd_migrations (version_id, is_applied) VALUES (99, true)`, `UPDATE orderd_settings SET oldest_schema = 99`,
	} {
		url := testenv.Postgres(t)
		drive(t, url, "first")
		testenv.Exec(t, url, later)
		if _, err := opener(t, url)(); err == nil || !strings.Contains(err.Error(), "upgrade orderd") {
			t.Errorf("after %s: got %v, want a refusal", later, err)
		}
	}
}

func TestEveryTableRefusesOtherSchemas(t *testing.T) {
	url := testenv.Postgres(t)
	drive(t, url, "owner")
	unguarded := testenv.Query[[]string](t, url, `
		SELECT ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() AND tablename <> 'orderd_migrations'
			EXCEPT SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname = 'refuse_other_schemas')`)
	if len(unguarded) > 0 {
		t.Errorf("%v have no trigger", unguarded)
	}

	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	for _, write := range []struct {
		by, sql string
		refused bool
	}{
		{"schema 2", `SET LOCAL orderd.schema = 2; DELETE FROM orderd_feed`, true},
		{"a commit of schema 1", `SET LOCAL application_name = 'orderd writing'; DELETE FROM orderd_live`, true},
		{"a renewal of schema 1", `INSERT INTO orderd_leases VALUES ('old', now())`, true},
		{"a sweep of schema 1", `DELETE FROM orderd_tallies`, true},
		{"an operator", `UPDATE orderd_settings SET paused = true; DELETE FROM orderd_live; DELETE FROM orderd_leases`, false},
	} {
		if _, err := conn.Exec(t.Context(), write.sql); (err != nil) != write.refused || err != nil && !strings.Contains(err.Error(), "needs a newer orderd") {
			t.Errorf("a write by %s: %v", write.by, err)
		}
	}
}

func TestALoadKeepsTheIdentityAndARestoresMark(t *testing.T) {
	d, s := drive(t, testenv.Postgres(t), "owner")
	d.Check(s.Load(t.Context(), store.Contents{
		Settings: plan.Settings{Identity: "the source's", Restored: true},
		Calls:    func(func([]*call.Call, error) bool) {},
	}))
	if got, err := s.Settings(t.Context()); err != nil || got.Identity != "the source's" || !got.Restored {
		t.Errorf("the settings are %+v (%v)", got, err)
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	for _, url := range []string{
		"postgres://user:hunter2@127.0.0.1:1/db",
		"postgres://user:hunter2@127.0.0.1:port/db",
		"postgres://user:12/hunter2@127.0.0.1:1/db",
		"postgres://user:hunter2%zz@127.0.0.1:1/db",
		"postgres://user:hunter2?x@127.0.0.1:1/db",
		"postgres://127.0.0.1:1/db?password=hunter2&sslmode=nonsense",
		"postgres://127.0.0.1:1/db?password=hunter2&user=me@example",
	} {
		if _, err := opener(t, url)(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
	if _, err := parse("postgres://127.0.0.1:1/db?user=me@example"); err != nil {
		t.Errorf("an @ in an option: %v", err)
	}
}

func TestCommitsAreSyncedWhateverTheDatabaseSays(t *testing.T) {
	database := testenv.Postgres(t)
	parsed, _ := url.Parse(database)
	testenv.Exec(t, database, `ALTER DATABASE `+parsed.Path[1:]+` SET synchronous_commit = off`)
	d, _ := drive(t, database, "owner")
	testenv.Exec(t, database, `ALTER TABLE orderd_calls ADD CHECK (current_setting('synchronous_commit') = 'on')`)
	d.Add(storetest.Call(storetest.Put, "k"))
}

func TestARefusedBatchLeavesNothing(t *testing.T) {
	d, _ := drive(t, testenv.Postgres(t), "owner")
	batch := d.Batch(0, storetest.Call(storetest.Put, "good"), storetest.Call(storetest.Put, "bad\x00"))
	if _, err := d.Store.Commit(t.Context(), batch); !errors.Is(err, store.ErrRefused) {
		t.Fatalf("got %v, want ErrRefused", err)
	}
	if added := d.Add(storetest.Call(storetest.Put, "good")); len(added) != 1 {
		t.Error("the good call was stored with the refused batch")
	}
}

func TestALargeDamagedRowDoesNotEndAList(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	const count = 5
	for range count {
		d.Add(storetest.Call(storetest.Get, ""))
	}
	testenv.Exec(t, url, fmt.Sprintf(`
		UPDATE orderd_live SET detail = decode(repeat('ff', %d), 'hex')
		WHERE seq = (SELECT max(seq) FROM orderd_live)`, store.MaxPageBytes+1))

	filter, listed := store.Filter{Limit: count}, 0
	for more := true; more; {
		page, err := s.List(t.Context(), filter)
		d.Check(err)
		listed += len(page.Calls)
		filter.Before, more = page.Calls[len(page.Calls)-1].Seq, page.More
	}
	if listed != count {
		t.Errorf("listed %d calls of %d", listed, count)
	}
}
