//go:build integration

package test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// copyOnceIdle waits out the leases that a dump has brought along from running replicas.
func copyOnceIdle(t *testing.T, from, to string) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(200 * time.Millisecond) {
		output, code := harness.Run(t, "copy", "--from", from, "--to", to)
		if code == 0 {
			return
		} else if !strings.Contains(output, "let its lease run out") || time.Now().After(deadline) {
			t.Fatalf("orderd copy exited %d: %s", code, output)
		}
	}
}

func TestACursorOutlastsAChangeOfReplicaADumpAndACopy(t *testing.T) {
	t.Parallel()
	serve := func(store string) (*harness.Server, stubs) {
		server := harness.Start(t, "--store", store, "--no-backend", "--lease=5s")
		return server, stubsOf(t, server.Conn())
	}
	database := testenv.Postgres(t)
	first, one := serve(database)
	_, other := serve(database)
	one.awaitSuccess(one.order(1))
	cursor := one.wantEventsOf("", "1")
	one.awaitSuccess(one.order(2))
	first.Kill()
	other.wantEventsOf(cursor, "2")

	dump, restored := filepath.Join(t.TempDir(), "dump.sql"), testenv.Postgres(t)
	runProgram(t, "pg_dump", "--file", dump, database)
	runProgram(t, "psql", "--set=ON_ERROR_STOP=1", "--file", dump, restored)
	other.awaitSuccess(other.order(3))
	undone := other.wantEventsOf(cursor, "2", "3")

	server, api := serve(restored)
	api.resume()
	api.awaitSuccess(api.order(4))
	api.wantEventsOf(cursor, "2", "4")
	if _, err := api.ListOrderEvents(api.ctx, &ordersv1.ListOrderEventsRequest{Cursor: undone}); status.Code(err) != codes.OutOfRange {
		t.Errorf("a cursor from after the dump: %v, want OUT_OF_RANGE", err)
	}
	api.awaitSuccess(api.order(5))
	server.Stop()

	file := newSQLitePath(t)
	copyOnceIdle(t, restored, file)
	_, api = serve(file)
	api.awaitSuccess(api.order(6))
	api.wantEventsOf(cursor, "2", "4", "5", "6")
}
