//go:build integration

package test

import (
	"context"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// awaitSQL waits for a condition in a database, which announces nothing.
func awaitSQL(t *testing.T, database, condition string) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); !testenv.Query[bool](t, database, `SELECT `+condition); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the database never got to %s", condition)
		}
	}
}

// leaveOpen runs statements in a transaction, which stays open until end is called or the test is over.
func leaveOpen(t *testing.T, database, statements string) (end func()) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), database)
	noError(t, err)
	end = func() { _ = conn.Close(context.Background()) }
	t.Cleanup(end)
	noError(t, onlyError(conn.Exec(t.Context(), `BEGIN; `+statements)))
	return end
}

// spawnOn starts a server without waiting until it serves.
func spawnOn(t *testing.T, store string) *harness.Process {
	return harness.Spawn(t, exec.Command(harness.Binary(t, "./cmd/orderd"), serveFlags(store, "--no-backend")...))
}

// wantShutOut checks that a replica of the release turns unready, and changes nothing of order 1 or the pool.
func wantShutOut(t *testing.T, old soloWorker, store string) {
	t.Helper()
	const contents = `SELECT concat_ws('/', paused, limits, (SELECT count(*) FROM orderd_calls), (SELECT count(*) FROM orderd_outcomes),
		(SELECT count(*) FROM orderd_audit)) FROM orderd_settings`
	before := testenv.Query[string](t, store, contents)
	for call, err := range map[string]error{
		"Order":       onlyError(old.tryOrder(9)),
		"CancelOrder": onlyError(old.CancelOrder(old.ctx, &ordersv1.CancelOrderRequest{OrderId: 1, Force: true})),
		"PausePool":   onlyError(old.PausePool(old.ctx, nil)),
		"SetLimit":    old.trySetLimit(&activev1.Limit{MaxRunning: 1}),
	} {
		if status.Code(err) != codes.Unavailable {
			t.Fatalf("%s on the release: %v, want UNAVAILABLE", call, err)
		}
	}
	old.server.AwaitLog("the lease is lost")
	old.server.AwaitLog("needs a newer orderd")
	if code, body := fetchPage(t, old.server, "/readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("the release's /readyz answers %d %s", code, body)
	}
	awaitSQL(t, store, `NOT EXISTS (SELECT FROM orderd_leases WHERE schema = 2 AND expires > now())`)
	if after := testenv.Query[string](t, store, contents); after != before || len(old.backend.requests) > 0 {
		t.Errorf("the release has sent %d more orders, and the store has gone from %s to %s", len(old.backend.requests), before, after)
	}
}

func TestAnUpgradeShutsARunningReleaseOut(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := startSoloWorker(t, harness.StartReleased, store)
	running := old.order(1)
	attempt := old.nextRequest(running)
	current := startSoloWorker(t, harness.Start, store)

	wantShutOut(t, old, store)
	receiveFrom(t, attempt.ended)
	current.nextRequest(running).confirm()
	current.awaitSuccess(running)
}

func TestAnUpgradeUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	// With fewer workers than callers, the upgrade finds orders both waiting and running.
	flags := []string{"--store", testenv.Postgres(t), "--no-backend", "--workers=4", "--lease=5s", "--retry-min=10ms"}
	old, other := harness.StartReleased(t, flags...), harness.StartReleased(t, flags...)
	load := startOrderLoad(stubsOf(t, old.Conn()), 8)
	load.await(t, 200)
	api := stubsOf(t, harness.Start(t, flags...).Conn())
	other.AwaitLog("needs a newer orderd")
	load.stop()
	api.wantConfirmed(load.acked)
	t.Logf("%d orders were acknowledged", len(load.acked))
}

func TestTheReleaseRefusesAStoreOfThisBuild(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		harness.Start(t, "--store", store, "--no-backend").Stop()
		release := harness.Spawn(t, exec.Command(harness.ReleasedOrderd(t), serveFlags(store, "--no-backend")...))
		if said := release.AwaitLog(`serving|newer`)[0]; said != "newer" || release.Wait() == 0 {
			t.Errorf("the release runs on a store that it would get wrong:\n%s", release.Log())
		}
	})
}

func TestARefusedCopyMigratesNothing(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := stubsOf(t, harness.StartReleased(t, "--store", store, "--no-backend", "--lease=1m").Conn())
	old.awaitSuccess(old.order(1))
	if output, code := harness.Run(t, "copy", "--from", store, "--to", newSQLitePath(t)); code == 0 || !strings.Contains(output, "in use") {
		t.Errorf("the copy exited %d: %s", code, output)
	}
	old.awaitSuccess(old.order(2))
}

// awaitMigrationAt returns once a migration asks for the lock on a table that is held.
func awaitMigrationAt(t *testing.T, database, table string) {
	t.Helper()
	awaitSQL(t, database, `EXISTS (
		SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE datname = current_database() AND query LIKE 'DO %' AND relation = '`+table+`'::regclass AND NOT granted)`)
}

func TestTheReleaseWorksOnWhicheverTableAnUpgradeWaitsFor(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := stubsOf(t, harness.StartReleased(t, "--store", store, "--no-backend").Conn())
	const asAVacuum = ` IN SHARE UPDATE EXCLUSIVE MODE`
	unlock := leaveOpen(t, store, `LOCK orderd_calls`+asAVacuum)
	current := spawnOn(t, store)
	current.AwaitLog(`migrating the store.* from_schema=2 to_schema=3`)
	awaitMigrationAt(t, store, "orderd_calls")
	old.awaitSuccess(old.order(1))

	for i, table := range []string{"orderd_feed", "orderd_live"} {
		unlockNext := leaveOpen(t, store, `LOCK `+table+asAVacuum)
		unlock()
		unlock = unlockNext
		awaitMigrationAt(t, store, table)
		old.awaitSuccess(old.order(int64(2 + i)))
	}

	// The release is shut out in the last step, so no other table can strand it then.
	leaveOpen(t, store, `LOCK orderd_calls, orderd_leases, orderd_feed, orderd_settings, orderd_tallies`+asAVacuum)
	unlock()
	current.AwaitLog(`msg=serving`)
}

func TestTheReleaseWorksOnWhileAnUpgradeWaitsForADump(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := stubsOf(t, harness.StartReleased(t, "--store", store, "--no-backend").Conn())
	endDump := leaveOpen(t, store, `LOCK orderd_live IN ACCESS SHARE MODE`) // The migration gets a few steps far.
	interrupted := spawnOn(t, store)
	awaitMigrationAt(t, store, "orderd_live")
	old.awaitSuccess(old.order(1))

	// Left to go on, the migration would shut the release out with no replica to take over.
	interrupted.Kill()
	awaitSQL(t, store, `NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'DO %' AND state = 'active')`)
	endDump()
	ticket := old.order(2)
	old.awaitSuccess(ticket)

	api := stubsOf(t, harness.Start(t, "--store", store, "--no-backend").Conn())
	api.awaitSuccess(ticket)
	api.awaitSuccess(api.order(3))
}

func TestAnUpgradeThatRunsAgainKeepsTheReleaseOut(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := harness.StartReleased(t, "--store", store, "--no-backend")
	releaseRepairs := leaveOpen(t, store, `SELECT FROM orderd_migrations FOR UPDATE`)
	interrupted := spawnOn(t, store)
	const repairs = `pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid' AND query LIKE 'SET transaction_isolation%'`
	awaitSQL(t, store, `EXISTS (SELECT FROM `+repairs+`)`)
	interrupted.Kill()
	testenv.Exec(t, store, `SELECT pg_terminate_backend(pid, 60000) FROM `+repairs)
	releaseRepairs()

	leaveOpen(t, store, `LOCK orderd_audit IN ACCESS SHARE MODE`)
	spawnOn(t, store)
	awaitMigrationAt(t, store, "orderd_audit")
	_, err := ordersv1.NewOrderServiceClient(old.Conn()).Order(t.Context(), &ordersv1.OrderRequest{Account: "late", OrderId: 1})
	if status.Code(err) != codes.Unavailable {
		t.Errorf("the release, whose indexes are gone, answered an order with %v", err)
	}
}

func TestAnUpgradeRepairsWhatSchema1LeftOut(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	backend := newHeldWebhook(t)
	server := harness.StartReleased(t, "--store", store, "--fulfill-url", backend.url, "--retry-min=1h", "--retry-max=1h")
	old := stubsOf(t, server.Conn())
	old.order(1)
	backend.next(t).answer(http.StatusServiceUnavailable)
	awaitSQL(t, store, `EXISTS (SELECT FROM orderd_live WHERE state = 3)`)
	server.Stop()
	testenv.Exec(t, store, `
		UPDATE orderd_live SET grp = '', alarm = 0;
		UPDATE orderd_settings SET oldest_schema = 1;
		INSERT INTO orderd_unpublished (time, events) VALUES (1, 'from a feed with gaps')`)

	const repaired = `
		SELECT (SELECT bool_and(grp = 'hello' AND alarm = due) FROM orderd_live) AND to_regclass('orderd_live_ready') IS NULL
			AND NOT EXISTS (SELECT FROM orderd_unpublished) AND NOT EXISTS (SELECT FROM orderd_feed WHERE number > 1)
			AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgname = 'refuse_schema_1')`
	harness.Start(t, "--store", store, "--no-backend").Stop()
	if !testenv.Query[bool](t, store, repaired) {
		t.Error("the store was not repaired")
	}

	// As if the migration had been interrupted just before its end. The feed has begun, and must not start again.
	testenv.Exec(t, store, `DELETE FROM orderd_migrations WHERE version_id = 3; INSERT INTO orderd_unpublished (time) VALUES (1)`)
	harness.Start(t, "--store", store, "--no-backend")
	awaitSQL(t, store, `EXISTS (SELECT FROM orderd_feed WHERE number = 2)`)
}

// nextRequest waits for the replica to send an order to its backend.
func (w soloWorker) nextRequest(ticket string) heldRequest {
	w.t.Helper()
	request := w.backend.next(w.t)
	if got := request.Get("webhook-id"); got != ticket {
		w.t.Fatalf("the backend got ticket %s, want %s", got, ticket)
	}
	return request
}
