package active

import (
	"database/sql"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// connectTo opens a session of its own on a store, as an operator would.
func connectTo(t *testing.T, store string) *sql.DB {
	t.Helper()
	driver, source := "sqlite", store+"?_pragma=busy_timeout(60000)"
	if isPostgres(store) {
		driver, source = "pgx", store
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db
}

// execSQL runs whichever statement suits the store, in a session that lasts until it is closed.
func execSQL(t *testing.T, store, onSQLite, onPostgres string) *sql.DB {
	t.Helper()
	db, statement := connectTo(t, store), onSQLite
	if isPostgres(store) {
		statement = onPostgres
	}
	if _, err := db.Exec(statement); err != nil {
		t.Fatal(err)
	}
	return db
}

// survivesOutage checks what every outage has in common: callers get UNAVAILABLE,
// handlers go on, nothing acknowledged is lost, and service resumes by itself.
func survivesOutage(t *testing.T, name string, begin func() (end func())) {
	r := start(t, Config{Store: name, Workers: 2})
	ending, lasting := r.nextIs(r.run("ends during the outage")), r.nextIs(r.run("outlasts it"))
	end := sync.OnceFunc(begin())
	defer end()

	var acknowledged []string
	for refused := false; !refused || r.runtime.Ready() == nil; {
		ticket, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: "outlasts it", Name: strings.Repeat("x", 32<<10)})
		if refused = err != nil; refused {
			wantError(t, err, codes.Unavailable, "STORE_UNAVAILABLE")
		} else {
			acknowledged = append(acknowledged, ticket.GetId())
		}
	}
	result := strings.Repeat("too big for what room is left ", 2<<10)
	var finishFailed atomic.Bool
	r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
		result, err := commit()
		if err != nil && slices.ContainsFunc(batch.Edits, func(edit plan.Edit) bool { return edit.Known != nil && edit.Known.ID == ending.TicketID }) {
			finishFailed.Store(true)
		}
		return result, err
	})
	ending.succeed(result)
	before := r.describe().GetWorkers()[1].GetHeartbeatTime().AsTime()
	Heartbeat(lasting.ctx, "still here")
	wantEqual(t, "the watchdog heard the heartbeat", r.describe().GetWorkers()[1].GetHeartbeatTime().AsTime().After(before), true)
	r.eventually("the store has failed to take the result", finishFailed.Load)
	wantEqual(t, "state, as read during the outage", r.get(ending.TicketID).GetState(), running)

	end()
	ticket := r.await(ending.TicketID, succeeded)
	wantOutcomes(t, ticket, "succeeded")
	wantEqual(t, "the result is whole", resultOf(ticket) == result, true)
	r.eventually("the runtime is ready", func() bool { return r.runtime.Ready() == nil })
	r.check(lasting.ctx.Err())
	lasting.succeed("")
	for _, id := range append(acknowledged, r.run("outlasts it")) {
		r.nextIs(id).succeed("")
	}
	wantOutcomes(t, r.get(lasting.TicketID), "succeeded")
}

// A test cannot fill the server's disk, so triggers raise the error that it would.
func TestPostgresDiskFills(t *testing.T) {
	t.Parallel()
	store := emptyStores["postgres"](t)
	survivesOutage(t, store, func() func() {
		execSQL(t, store, "", `CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
			AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$`)
		for _, table := range []string{"orderd_settings", "orderd_calls", "orderd_live", "orderd_outcomes"} {
			execSQL(t, store, "", `CREATE TRIGGER no_room BEFORE INSERT OR UPDATE ON `+table+` FOR EACH ROW EXECUTE FUNCTION no_room()`)
		}
		return func() {
			execSQL(t, store, "", `CREATE OR REPLACE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$`)
		}
	})
}

func TestIdleRuntimeNoticesThatTheStoreIsBack(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	r.check(r.runtime.Ready())
	r.tapCommits(func(*plan.Batch, proceed) (*plan.Plan, error) { return nil, errors.New("down") })
	r.eventually("the runtime is not ready", func() bool { return r.runtime.Ready() != nil })
	r.tapCommits(nil)
	r.eventually("the runtime is ready", func() bool { return r.runtime.Ready() == nil })
}

func TestRefusedCallDoesNotFailItsBatch(t *testing.T) {
	onBothStores(t, func(t *testing.T, name string) {
		r := start(t, Config{Store: name}, handledBy(succeedAtOnce))
		execSQL(t, name,
			`CREATE TRIGGER picky BEFORE INSERT ON calls WHEN new.key = '7' BEGIN SELECT raise(ABORT, 'not 7'); END`,
			`ALTER TABLE orderd_calls ADD CHECK (key <> '7')`)
		var shared atomic.Bool // the refused call has shared a batch
		r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
			result, err := commit()
			if errors.Is(err, store.ErrRefused) && len(batch.Arrivals) > 1 {
				shared.Store(true)
			}
			return result, err
		})

		stored := 0
		for !shared.Load() {
			errs := make([]error, 16)
			var callers sync.WaitGroup
			for i := range errs {
				callers.Go(func() { _, errs[i] = r.jobs.Run(r.ctx, &jobsv1.Job{Key: strconv.Itoa(i)}) })
			}
			callers.Wait()
			wantError(t, errs[7], codes.Internal, "INTERNAL")
			r.check(errors.Join(append(errs[:7], errs[8:]...)...))
			stored += 15
		}
		r.awaitEmpty()
		r.check(r.runtime.Ready())
		wantEqual(t, "calls that succeeded", len(r.list(&listRequest{State: succeeded, PageSize: maxPageSize})), stored)
	})
}

func TestRefusedResultCostsAnAttempt(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		execSQL(t, store,
			`CREATE TRIGGER picky BEFORE UPDATE ON calls WHEN new.state = 4 BEGIN SELECT raise(ABORT, 'no success'); END`,
			`ALTER TABLE orderd_outcomes ADD CHECK (state <> 4)`)
		id := r.run("k")
		r.next().succeed("done")
		ticket := r.awaitThat(id, "past its attempt", func(ticket *activev1.Ticket) bool { return ticket.GetAttempts()[0].GetEndTime() != nil })
		wantOutcomes(t, ticket, "error") // and not released, to run again at once and for ever
		wantEqual(t, "state", ticket.GetState(), retrying)
	})
}
