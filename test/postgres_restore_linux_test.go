//go:build integration

package test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// wantStart starts a server on a store, and checks whether it takes that for a restored backup. It leaves the pool resumed.
func wantStart(t *testing.T, store string, restored bool) {
	t.Helper()
	server := harness.Start(t, "--store", store, "--no-backend")
	api := stubsOf(t, server.Conn())
	pool, err := api.GetPool(api.ctx, nil)
	noError(t, err)
	if said := strings.Contains(server.Log(), "restored backup"); pool.GetPaused() != restored || said != restored {
		t.Errorf("paused: %t, said why: %t; want both %t", pool.GetPaused(), said, restored)
	}
	api.resume()
	server.Stop()
}

// restore dumps a database with the options of pg_dump, and loads that into another.
func restore(t *testing.T, from, to string, options ...string) {
	t.Helper()
	dump := filepath.Join(t.TempDir(), "dump")
	runProgram(t, "pg_dump", append(options, "--no-owner", "--file", dump, from)...)
	if slices.Contains(options, "--format=custom") {
		runProgram(t, "pg_restore", "--no-owner", "--clean", "--if-exists", "--jobs=2", "--dbname", to, dump)
	} else {
		runProgram(t, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", dump, to)
	}
}

func TestARestoredDumpStartsPausedOnce(t *testing.T) {
	t.Parallel()
	source := testenv.Postgres(t)
	wantServed(t, source, 1)
	for _, format := range []string{"--format=plain", "--format=custom", "--inserts"} {
		t.Run(format, func(t *testing.T) {
			target := testenv.Postgres(t)
			restore(t, source, target, format)
			wantStart(t, target, true)
			wantStart(t, target, false)
		})
	}
	t.Run("over itself", func(t *testing.T) {
		restore(t, source, source, "--format=custom")
		wantStart(t, source, true)
	})
}

func TestARestoredDumpOfTheReleaseStartsPausedUnlessItHasRunSince(t *testing.T) {
	t.Parallel()
	runRelease := func(store string) {
		server := harness.StartReleased(t, "--store", store, "--no-backend")
		api := stubsOf(t, server.Conn())
		api.awaitSuccess(api.order(1))
		server.Stop()
	}
	source, unused, used := testenv.Postgres(t), testenv.Postgres(t), testenv.Postgres(t)
	runRelease(source)
	restore(t, source, unused)
	restore(t, source, used)
	runRelease(used)

	wantStart(t, unused, true)
	for _, store := range []string{source, used, unused} {
		wantStart(t, store, false)
	}
}

func TestOnlyARestoreCountsAsOne(t *testing.T) {
	t.Parallel()
	source, pair := testenv.Postgres(t), testenv.NewPair(t, testenv.Asynchronous)
	wantServed(t, source, 1)
	store := pair.Database()
	restore(t, source, pair.Primary.URLOf(store))
	wantStart(t, store, true)

	testenv.Exec(t, pair.Primary.URLOf(store), `VACUUM (FULL, FREEZE)`)
	wantStart(t, store, false)

	pair.CatchUp()
	pair.FailOver()
	wantStart(t, store, false)

	copied := testenv.Postgres(t)
	copyOnceIdle(t, store, copied)
	wantStart(t, copied, false)
}
