package test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestAStoreThatHasHadABackendNeedsOne(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer backend.Close()
	server := harness.Start(t, "--fulfill-url", backend.URL)
	api := stubsOf(t, server.Conn())
	api.pause()
	ticket := api.order(1)
	server.Stop()
	backup, copied := newSQLitePath(t), newSQLitePath(t)
	mustRun(t, "backup", "--store", server.Store, backup)
	mustRun(t, "copy", "--from", server.Store, "--to", copied)

	for _, store := range []string{server.Store, backup, copied} {
		refused := harness.Spawn(t, exec.Command(harness.Binary(t, "./cmd/orderd"), serveFlags(store)...))
		if said := refused.AwaitLog(`has had a fulfilment backend.*--no-backend|msg=serving`)[0]; said == "msg=serving" || refused.Wait() != 1 {
			t.Fatalf("without its backend the server said %q, and did not exit 1", said)
		}
	}
	api = stubsOf(t, harness.Start(t, "--store", server.Store, "--no-backend").Conn())
	api.resume()
	api.awaitSuccess(ticket)
}

func TestANewStoreIsAnnouncedOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		want, _, _ := strings.Cut(filepath.Base(store), "?")
		if filepath.IsAbs(store) { // A file is named by its full path, even if the flag is relative.
			here, err := os.Getwd()
			noError(t, err)
			want = "store=" + store
			store, err = filepath.Rel(here, store)
			noError(t, err)
		}
		server := harness.Start(t, "--store", store, "--no-backend")
		if said := regexp.MustCompile(`created a new.*`).FindString(server.Log()); !strings.Contains(said, want) {
			t.Errorf("the log says %q of the new store, want %q in it", said, want)
		}
		if server.Restart(); strings.Contains(server.Log(), "created a new") {
			t.Error("the store is announced as new after a restart")
		}
	})
}

func TestStartPausedLetsNothingRunAfterARestore(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		backend := newHeldWebhook(t)
		server := harness.Start(t, "--store", store, "--fulfill-url", backend.url, "--workers=1", "--drain=0s")
		api := stubsOf(t, server.Conn())
		first := api.order(1)
		backend.next(t)
		api.order(2)
		server.Stop()

		server.Restart("--start-paused", "--workers=2")
		_, err := api.CancelOrder(api.ctx, &ordersv1.CancelOrderRequest{OrderId: 2})
		noError(t, err)
		api.resume()
		backend.next(t).confirm()
		api.awaitSuccess(first)
	})
}

func TestAWALWithoutItsFileIsRefusedUntouched(t *testing.T) {
	server := harness.Start(t)
	stubsOf(t, server.Conn()).order(1)
	server.Kill()
	wal, err := os.ReadFile(server.Store + "-wal")
	noError(t, err)
	for _, spoil := range []func(string) error{func(path string) error { return os.Truncate(path, 0) }, os.Remove} {
		noError(t, spoil(server.Store))
		wantRefusal(t, "-wal holds changes", serveFlags(server.Store)...)
		if after, err := os.ReadFile(server.Store + "-wal"); !bytes.Equal(after, wal) {
			t.Errorf("the WAL was changed (%v)", err)
		}
	}
	if _, err := os.Stat(server.Store); err == nil {
		t.Error("the refused start made a file")
	}
}
