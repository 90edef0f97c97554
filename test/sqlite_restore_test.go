package test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	content, err := os.ReadFile(from)
	noError(t, err)
	noError(t, os.WriteFile(to, content, 0o600))
}

// wantRestored checks whether a server has started paused, and has said that it is on a backup.
func wantRestored(t *testing.T, server *harness.Server, want bool) stubs {
	t.Helper()
	api := stubsOf(t, server.Conn())
	pool, err := api.GetPool(api.ctx, nil)
	noError(t, err)
	if said := strings.Contains(server.Log(), "restored backup"); pool.GetPaused() != want || said != want {
		t.Fatalf("paused: %v, and said that it is restored: %v; want both %v", pool.GetPaused(), said, want)
	}
	return api
}

// wantRefusedUntouched starts orderd on a store, which it must refuse without a change to the file or its WAL.
func wantRefusedUntouched(t *testing.T, want, store string) {
	t.Helper()
	contents := func() []byte {
		file, err := os.ReadFile(store)
		noError(t, err)
		wal, _ := os.ReadFile(store + "-wal") // It may be missing.
		return append(file, wal...)
	}
	before := contents()
	refused := harness.Spawn(t, exec.Command(harness.Binary(t, "./cmd/orderd"), serveFlags(store)...))
	if said := refused.AwaitLog(want + `|msg=serving`)[0]; said == "msg=serving" || refused.Wait() != 1 {
		t.Fatalf("the server said %q, and did not exit 1", said)
	}
	if !bytes.Equal(before, contents()) {
		t.Error("the refused store was changed")
	}
}

func TestASnapshotStartsPausedUntilItIsResumed(t *testing.T) {
	backend := newHeldWebhook(t)
	live := harness.Start(t, "--fulfill-url", backend.url, "--workers=1", "--drain=0s")
	api := stubsOf(t, live.Conn())
	first := api.order(1)
	backend.next(t)
	api.order(2)
	snapshot, copyOfSnapshot, copyOfLive := newSQLitePath(t), newSQLitePath(t), newSQLitePath(t)
	mustRun(t, "backup", "--store", live.Store, snapshot)
	live.Stop()

	restored := harness.Start(t, "--store", snapshot, "--no-backend", "--retry-min=1ms")
	wantRestored(t, restored, true)
	restored.Kill()
	mustRun(t, "copy", "--from", snapshot, "--to", copyOfSnapshot)
	wantRestored(t, harness.Start(t, "--store", copyOfSnapshot, "--no-backend"), true)
	restored.Restart()
	api = wantRestored(t, restored, true)
	noError(t, onlyError(api.CancelOrder(api.ctx, &ordersv1.CancelOrderRequest{OrderId: 2})))
	api.resume()
	api.awaitSuccess(first)
	restored.Restart()
	wantRestored(t, restored, false)

	mustRun(t, "copy", "--from", live.Store, "--to", copyOfLive)
	for _, store := range []string{live.Store, copyOfLive} {
		wantRestored(t, harness.Start(t, "--store", store, "--no-backend"), false)
	}
}

func TestASnapshotBesideAnOldWALIsRefusedUntouched(t *testing.T) {
	server := harness.Start(t)
	api := stubsOf(t, server.Conn())
	first := api.order(1)
	snapshot := newSQLitePath(t)
	mustRun(t, "backup", "--store", server.Store, snapshot)
	api.order(2)
	server.Kill()
	copyFile(t, snapshot, server.Store)
	wantRefusedUntouched(t, "is a backup.*move the WAL away", server.Store)
	noError(t, os.Remove(server.Store+".lock"))
	wantRefusedUntouched(t, "is a backup.*move the WAL away", server.Store)

	noError(t, os.Remove(server.Store+"-wal"))
	server.Restart("--retry-min=1ms")
	api = wantRestored(t, server, true)
	api.resume()
	api.awaitSuccess(first)
	if _, err := api.GetOrder(api.ctx, &ordersv1.GetOrderRequest{OrderId: 2}); status.Code(err) != codes.NotFound {
		t.Errorf("the order that came after the backup: %v", err)
	}
}

func TestACrashedStoreNeedsItsWAL(t *testing.T) {
	server := harness.Start(t, "--retry-min=1ms")
	api := stubsOf(t, server.Conn())
	first := api.awaitSuccess(api.order(1)).GetId()
	server.Stop()
	stopped := newSQLitePath(t)
	copyFile(t, server.Store, stopped)
	wantRestored(t, harness.Start(t, "--store", stopped), false).awaitSuccess(first)

	server.Restart()
	api = stubsOf(t, server.Conn())
	second := api.order(2)
	server.Kill()
	crashed := newSQLitePath(t)
	copyFile(t, server.Store, crashed)
	wantRefusedUntouched(t, "-wal, which holds the latest commits, is missing", crashed)

	t.Run("the rest can be saved", func(t *testing.T) {
		rest := filepath.Join(t.TempDir(), "rest.db")
		mustRun(t, "backup", "--store", crashed, rest)
		wantRestored(t, harness.Start(t, "--store", rest), true).awaitSuccess(first)
		wantRefusedUntouched(t, "is missing or empty", crashed)
	})
	t.Run("the WAL can be put back", func(t *testing.T) {
		copyFile(t, server.Store+"-wal", crashed+"-wal")
		wantRestored(t, harness.Start(t, "--store", crashed, "--retry-min=1ms"), false).awaitSuccess(second)
	})
}
