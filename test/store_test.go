package test

import (
	"bytes"
	"database/sql"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	_ "modernc.org/sqlite"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// wantRefusal runs orderd, which must fail with one line that holds want.
func wantRefusal(t *testing.T, want string, args ...string) (line string) {
	t.Helper()
	line, code := harness.Run(t, args...)
	if code <= 0 || strings.Count(line, "\n") != 1 || !strings.Contains(line, want) {
		t.Errorf("orderd %q exited %d, and should have said %q in one line:\n%s", args, code, want, line)
	}
	return line
}

func serveFlags(store string, more ...string) []string {
	return append([]string{"--listen=127.0.0.1:0", "--http-listen=", "--store", store}, more...)
}

func mustRun(t *testing.T, args ...string) (output string) {
	t.Helper()
	output, code := harness.Run(t, args...)
	if code != 0 {
		t.Fatalf("orderd %q exited %d: %s", args, code, output)
	}
	return output
}

// openSQLite returns one connection to a file, as another program would hold it.
func openSQLite(t *testing.T, path, statement string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	noError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	_, err = db.Exec(statement)
	noError(t, err)
	return db
}

func TestASecondServerOnOneFileIsRefused(t *testing.T) {
	first := harness.Start(t)
	wantRefusal(t, "another orderd is using it", serveFlags(first.Store)...)
	api := stubsOf(t, first.Conn())
	api.awaitSuccess(api.order(1))
}

func TestUnusableFilesAreRefusedUntouched(t *testing.T) {
	notes, database := newSQLitePath(t), newSQLitePath(t)
	noError(t, os.WriteFile(notes, bytes.Repeat([]byte("my notes\n"), 100), 0o600))
	noError(t, openSQLite(t, database, "CREATE TABLE recipes (name TEXT)").Close())
	future := harness.Start(t)
	future.Stop()
	noError(t, openSQLite(t, future.Store, "UPDATE settings SET oldest_schema = 1000").Close())

	for path, want := range map[string]string{notes: "not an orderd store", database: "not an orderd store", future.Store: "newer orderd"} {
		before, err := os.ReadFile(path)
		noError(t, err)
		if line := wantRefusal(t, want, serveFlags(path)...); !strings.Contains(line, path) {
			t.Errorf("the refusal does not name %s: %s", path, line)
		}
		if after, err := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("a file refused as %q was changed (%v)", want, err)
		}
	}
}

func TestABackupOfALiveStoreServes(t *testing.T) {
	server := harness.Start(t)
	load := startOrderLoad(stubsOf(t, server.Conn()), 4)
	load.await(t, 200)
	load.mu.Lock()
	before := maps.Clone(load.acked)
	load.mu.Unlock()

	snapshot := newSQLitePath(t)
	mustRun(t, "backup", "--store", server.Store, snapshot)
	load.await(t, 10)
	load.stop()
	wantRefusal(t, "already exists", "backup", "--store", server.Store, snapshot)

	restored := harness.Start(t, "--store", snapshot, "--retry-min=10ms")
	api := stubsOf(t, restored.Conn())
	api.resume()
	api.wantConfirmed(before)
}

func TestACopyThereAndBackServes(t *testing.T) {
	onEachStore(t, func(t *testing.T, there string) {
		origin := harness.Start(t)
		api := stubsOf(t, origin.Conn())
		finished := api.awaitSuccess(api.order(1))
		api.pause()
		tickets := map[int64]string{1: finished.GetId(), 2: api.order(2)}
		lookup, err := api.FindOrderDetails(api.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: 2})
		noError(t, err)
		wantRefusal(t, "another orderd is using it", "copy", "--from", origin.Store, "--to", there)
		origin.Stop()

		from := origin.Store
		for _, to := range []string{there, newSQLitePath(t)} {
			mustRun(t, "copy", "--from", from, "--to", to)
			wantRefusal(t, "not empty", "copy", "--from", from, "--to", to)

			server := harness.Start(t, "--store", to, "--no-backend")
			api := stubsOf(t, server.Conn())
			api.resume()
			added := int64(len(tickets) + 1)
			tickets[added] = api.order(added)
			api.wantConfirmed(tickets)
			wantCopied(api, finished, lookup.GetId())
			server.Stop()
			from = to
		}
	})
}

// The copy is stopped at its write of the pause, by a lock on the target's settings.
func TestAKilledCopyLeavesNoOrdersWithoutTheirPause(t *testing.T) {
	origin := harness.Start(t)
	api := stubsOf(t, origin.Conn())
	api.pause()
	api.order(1)
	origin.Stop()
	target := testenv.Postgres(t)
	harness.Start(t, "--store", target, "--no-backend").Stop()

	blocker, err := pgx.Connect(api.ctx, target)
	noError(t, err)
	defer blocker.Close(api.ctx)
	_, err = blocker.Exec(api.ctx, `BEGIN; SELECT FROM orderd_settings FOR NO KEY UPDATE`)
	noError(t, err)
	copying := harness.Spawn(t, exec.Command(harness.Binary(t, "./cmd/orderd"), "copy", "--from", origin.Store, "--to", target))
	const waiting = `FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`
	for !testenv.Query[bool](t, target, `SELECT count(*) > 0 `+waiting) {
		noError(t, api.ctx.Err())
	}
	copying.Kill()
	// PostgreSQL would otherwise finish the statement that it has been sent.
	testenv.Query[int](t, target, `SELECT count(pg_terminate_backend(pid, 60000)) `+waiting)
	noError(t, blocker.Close(api.ctx))

	if orders := testenv.Query[int](t, target, `SELECT count(*) FROM orderd_calls`); orders > 0 {
		t.Fatalf("the target has %d orders, and is not paused", orders)
	}
	mustRun(t, "copy", "--from", origin.Store, "--to", target)
	if !testenv.Query[bool](t, target, `SELECT paused FROM orderd_settings`) {
		t.Error("the second copy left the pause behind")
	}
}

// wantCopied checks that order 1 is as it was, and that a lookup kept its place behind its order.
func wantCopied(api stubs, order *activev1.Ticket, lookup string) {
	t := api.t
	t.Helper()
	if got := api.awaitSuccess(api.order(1)); !proto.Equal(got, order) {
		t.Errorf("repeating order 1 gave\n%v, want\n%v", got, order)
	}
	if _, err := api.Order(api.ctx, &ordersv1.OrderRequest{Account: "other", OrderId: 1}); status.Code(err) != codes.AlreadyExists {
		t.Errorf("a different order 1: %v", err)
	}
	var details ordersv1.OrderDetails
	noError(t, api.awaitSuccess(lookup).GetResult().UnmarshalTo(&details))
	if details.GetStatus() != ordersv1.Status_STATUS_CONFIRMED {
		t.Errorf("the lookup ran before its order: %v", &details)
	}
}

func TestPostgresNeedsABackendAndAKnownSchema(t *testing.T) {
	store := testenv.Postgres(t)
	wantRefusal(t, "--no-backend", serveFlags(store)...)
	harness.Start(t, "--store", store, "--no-backend").Stop()
	testenv.Exec(t, store, "UPDATE orderd_settings SET oldest_schema = 1000")
	wantRefusal(t, "newer orderd", serveFlags(store, "--no-backend")...)
}
