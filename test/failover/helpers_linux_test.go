//go:build integration

package failover

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"google.golang.org/grpc"
	_ "modernc.org/sqlite"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	// patience bounds every wait. The faults that these tests look for last for an
	// hour or for ever, so it can be long enough for a busy machine.
	patience  = time.Minute
	pollEvery = 100 * time.Millisecond
	// pastTimeout is longer than the five seconds that orderd gives its store to answer.
	pastTimeout = 7 * time.Second
)

const (
	running   = activev1.State_STATE_RUNNING
	retrying  = activev1.State_STATE_RETRYING
	succeeded = activev1.State_STATE_SUCCEEDED
	failed    = activev1.State_STATE_FAILED
	cancelled = activev1.State_STATE_CANCELLED
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for a condition, and ends the test if it never holds.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !expect(t, what, holds) {
		t.FailNow()
	}
}

// expect is like eventually, but lets the failed test go on to its other checks.
func expect(t *testing.T, what string, holds func() bool) bool {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(pollEvery) {
		if time.Since(began) > patience {
			t.Errorf("waited %v in vain until %s", patience, what)
			return false
		}
	}
	return true
}

// within returns a context that ends after a time, or with the test.
func within(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

// insist repeats a call until it is answered, as a client does, and wants OK.
func insist[Request, Reply any](t *testing.T, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request) Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		reply, err := call(ctx, request)
		if !unanswered(err) || ctx.Err() != nil {
			noError(t, err)
			return reply
		}
		time.Sleep(pollEvery)
	}
}

// upTo returns the order ids from 1 to last.
func upTo(last int64) (ids []int64) {
	for id := range last {
		ids = append(ids, id+1)
	}
	return ids
}

func newSQLitePath(t *testing.T) string { return filepath.Join(t.TempDir(), "orderd.db") }

// openStore connects to a store behind orderd's back.
func openStore(t *testing.T, store string) *sql.DB {
	t.Helper()
	driver := "pgx"
	if filepath.IsAbs(store) {
		driver, store = "sqlite", store+"?_pragma=busy_timeout(60000)"
	}
	db, err := sql.Open(driver, store)
	noError(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// holdLocks runs a statement in a transaction that stays open until unlock is called.
func holdLocks(t *testing.T, store, statement string) (unlock func()) {
	t.Helper()
	tx, err := openStore(t, store).BeginTx(t.Context(), nil)
	noError(t, err)
	_, err = tx.Exec(statement)
	noError(t, err)
	return func() { noError(t, tx.Rollback()) }
}
