//go:build integration

package test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// wantServed starts a server on a store, and checks that an order is confirmed and makes its event.
func wantServed(t *testing.T, store string, id int64) {
	t.Helper()
	server := harness.Start(t, "--store", store, "--no-backend")
	api := stubsOf(t, server.Conn())
	end, err := api.ListOrderEvents(api.ctx, &ordersv1.ListOrderEventsRequest{Cursor: "now"})
	noError(t, err)
	api.awaitSuccess(api.order(id))
	api.wantEventsOf(end.GetNextCursor(), fmt.Sprint(id))
	server.Stop()
}

// wantStartRefused returns what a server says as it refuses to start.
func wantStartRefused(t *testing.T, store string) string {
	t.Helper()
	server := spawnOn(t, store)
	if server.AwaitLog(`serving|PostgreSQL store.*\n`)[0] == "serving" || server.Wait() == 0 {
		t.Fatal("the server started")
	}
	return server.Log()
}

func TestAPublicationOfAllTablesStopsNothing(t *testing.T) {
	t.Parallel()
	const publish = `CREATE PUBLICATION everything FOR ALL TABLES`
	for name, arrange := range map[string]func(t *testing.T, store string){
		"before the store is made": func(t *testing.T, store string) { testenv.Exec(t, store, publish) },
		"before it is migrated": func(t *testing.T, store string) {
			harness.StartReleased(t, "--store", store, "--no-backend").Stop()
			testenv.Exec(t, store, publish)
		},
		"afterwards": func(t *testing.T, store string) {
			wantServed(t, store, 1)
			testenv.Exec(t, store, publish)
		},
	} {
		t.Run(name, func(t *testing.T) {
			store := testenv.Postgres(t)
			arrange(t, store)
			wantServed(t, store, 2)
			testenv.Exec(t, store, `SET orderd.schema = 3; DELETE FROM orderd_tallies`) // as upkeep does
		})
	}
}

func TestAnotherSchemaFirstInThePathDoesNotHideTheStore(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	server := harness.StartReleased(t, "--store", store, "--no-backend")
	ticket := stubsOf(t, server.Conn()).order(1)
	server.Stop()
	testenv.Exec(t, store, `CREATE SCHEMA "My shop"`)
	shopFirst := store + "&search_path=" + url.PathEscape(`"My shop",public`)

	stubsOf(t, harness.Start(t, "--store", shopFirst, "--no-backend").Conn()).awaitSuccess(ticket)
	if testenv.Query[bool](t, store, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'My shop') OR to_regclass('orderd_live_alarms') IS NULL`) {
		t.Error("the other schema has got tables, or the store has lost an index")
	}

	wantServed(t, store+"&search_path="+url.PathEscape(`"My shop"`), 1)
	if said := wantStartRefused(t, shopFirst); !strings.Contains(said, "leave only the right one in search_path") {
		t.Errorf("with two stores in the path: %s", said)
	}
}

func TestARolesSettingsDoNotApplyToTheStore(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t)
	role, store := testenv.Role(t, database)
	for _, setting := range []string{
		"statement_timeout = 900", "lock_timeout = 900", "idle_in_transaction_session_timeout = 900", "default_transaction_isolation = serializable",
	} {
		testenv.Exec(t, database, `ALTER ROLE `+role+` SET `+setting)
	}

	// The migration builds indexes, and for that it waits for an older snapshot.
	endReport := leaveOpen(t, database, `SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT`)
	first := spawnOn(t, store)
	awaitSQL(t, database, `EXISTS (SELECT FROM pg_stat_activity WHERE usename = '`+role+`' AND wait_event = 'virtualxid' AND query_start < now() - interval '1s')`)
	endReport()
	first.AwaitLog("serving")
	first.Stop()

	testenv.Exec(t, database, `ALTER TABLE orderd_feed ADD CHECK (current_setting('transaction_isolation') = 'read committed')`)
	wantServed(t, store, 1)
}

func TestAFrozenCommitIsEndedUnderSetRole(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t)
	owner, _ := testenv.Role(t, database)
	login, store := testenv.Role(t, database)
	testenv.Exec(t, database, `GRANT `+owner+` TO `+login+`; ALTER ROLE `+login+` SET role = `+owner)
	api := stubsOf(t, harness.Start(t, "--store", store, "--no-backend", "--lease=5s").Conn())
	leaveOpen(t, store, `SET LOCAL application_name = 'orderd writing'`)
	awaitSQL(t, database, `NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = '`+login+`' AND query LIKE 'BEGIN; SET LOCAL application_name%')`)
	api.awaitSuccess(api.order(1))
}

func TestADatabaseMustHoldAnyText(t *testing.T) {
	t.Parallel()
	encoded := func(encoding string) string {
		return testenv.PostgresWith(t, "TEMPLATE template0 LOCALE 'C' ENCODING", encoding)
	}
	wantServed(t, encoded("SQL_ASCII"), 1)
	if said := wantStartRefused(t, encoded("EUC_JP")); !strings.Contains(said, "use one with the encoding UTF8") {
		t.Errorf("in EUC_JP: %s", said)
	}
}

func TestPgBouncerNeedsNoOption(t *testing.T) {
	t.Parallel()
	api := stubsOf(t, harness.Start(t, "--store", testenv.PgBouncer(t, testenv.Postgres(t)), "--no-backend").Conn())
	var callers sync.WaitGroup
	for id := range int64(50) {
		callers.Go(func() {
			_, err := api.tryOrder(id + 1)
			if err == nil {
				_, err = api.GetOrder(api.ctx, &ordersv1.GetOrderRequest{OrderId: id + 1})
			}
			if err != nil {
				t.Errorf("order %d: %v", id+1, err)
			}
		})
	}
	callers.Wait()
}

func TestBehindPgBouncerARolesSettingsAreRefusedWithTheirRemedy(t *testing.T) {
	t.Parallel()
	database := testenv.Postgres(t)
	role, login := testenv.Role(t, database)
	for _, setting := range []string{"statement_timeout = '2s'", "lock_timeout = '1min'", "default_transaction_isolation = serializable"} {
		testenv.Exec(t, database, `ALTER ROLE `+role+` SET `+setting)
	}
	remedy := regexp.MustCompile(`ALTER ROLE.*;`).FindString(wantStartRefused(t, testenv.PgBouncer(t, login)))
	if remedy == "" || strings.Contains(remedy, "lock_timeout") {
		t.Fatalf("the remedy is %q, want one that leaves a long timeout alone", remedy)
	}
	testenv.Exec(t, login, remedy)
	wantServed(t, testenv.PgBouncer(t, login), 1)
}
