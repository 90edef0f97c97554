//go:build integration

package test

import (
	"syscall"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// The release looks at the store's schema only when it starts, so the database has to refuse it.
func TestAReleaseThatWasFrozenDuringTheUpgradeWritesNothing(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := startSoloWorker(t, harness.StartReleased, store)
	orphan := old.order(1)
	request := old.nextRequest(orphan)
	noError(t, syscall.Kill(old.server.PID(), syscall.SIGSTOP))
	// No timeout ends a read or a commit that froze halfway through a round trip.
	leaveOpen(t, store+"&application_name=orderd", `SELECT FROM orderd_settings`)
	leaveOpen(t, store, `SET LOCAL application_name = 'orderd writing'; SELECT FROM orderd_live FOR UPDATE`)

	current := startSoloWorker(t, harness.Start, store)
	takenOver := current.nextRequest(orphan)
	request.confirm()
	noError(t, syscall.Kill(old.server.PID(), syscall.SIGCONT))
	wantShutOut(t, old, store)
	takenOver.confirm()
	current.awaitSuccess(orphan)
}
