package test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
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

// runSQLiteDocs runs the commands of one section of docs/sqlite.md in the store's folder.
func runSQLiteDocs(t *testing.T, server *harness.Server, section string) (output string) {
	t.Helper()
	script := regexp.MustCompile("(?s)## " + section + ".*?```sh\n(.*?)```").FindStringSubmatch(projectFile(t, "docs/sqlite.md"))[1]
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Env = filepath.Dir(server.Store), append(os.Environ(), fmt.Sprint("PID=", server.PID()))
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, printed)
	}
	return string(printed)
}

func TestNoOrderIsAcknowledgedIntoADeletedFile(t *testing.T) {
	for _, suffix := range []string{"", "-wal", "-shm", ".lock"} {
		t.Run("orderd.db"+suffix, func(t *testing.T) {
			t.Parallel()
			server := harness.Start(t)
			api := stubsOf(t, server.Conn())
			load := startOrderLoad(api, 4)
			load.await(t, 50)
			noError(t, os.Remove(server.Store+suffix))
			if _, err := api.tryOrder(1 << 40); status.Code(err) != codes.Unavailable {
				t.Fatalf("an order after the deletion: %v", err)
			}
			load.stop()
			server.AwaitLog(regexp.QuoteMeta(server.Store+suffix) + " was deleted")
			if code, _ := fetchPage(t, server, "/readyz"); code != http.StatusServiceUnavailable {
				t.Errorf("/readyz answers %d", code)
			}

			store := server.Store
			if suffix == "" {
				runSQLiteDocs(t, server, "Deleted files")
				store = filepath.Join(filepath.Dir(store), "rescued.db")
			} else {
				wantRefusal(t, "another orderd is using it", serveFlags(store)...)
				wantRefusal(t, "another orderd is using it", serveFlags(store)...) // The first left no lock file of its own.
			}
			server.Kill()
			stubsOf(t, harness.Start(t, "--store", store, "--retry-min=1ms").Conn()).wantConfirmed(load.acked)
		})
	}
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

func TestTheWALDoesNotFillASmallDisk(t *testing.T) {
	unshare, disk := testenv.Program(t, "unshare"), t.TempDir()
	onSmallDisk := func(command ...string) *exec.Cmd {
		return exec.Command(unshare, append([]string{"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"`, disk}, command...)...)
	}
	if output, err := onSmallDisk("true").CombinedOutput(); err != nil {
		testenv.Missing(t, "needs to mount a tmpfs in a namespace: "+string(output))
	}
	server := harness.Spawn(t, onSmallDisk(append([]string{harness.Binary(t, "./cmd/orderd")}, serveFlags(filepath.Join(disk, "orderd.db"))...)...))
	conn, err := grpc.NewClient(server.AwaitLog(`listen=(\S+) `)[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(t, err)
	defer conn.Close()
	api := stubsOf(t, conn)
	for id := range int64(400) { // Each adds about 40 KB to the WAL, and 400 bytes to the store.
		api.order(id + 1)
	}
}

func TestADamagedFileIsNamedAndCanBeRecovered(t *testing.T) {
	testenv.Program(t, "sqlite3")
	const orders, pageSize = 200, 4096
	server := harness.Start(t)
	api := stubsOf(t, server.Conn())
	api.pause()
	for id := range int64(orders) {
		api.order(id + 1)
	}
	lookup, err := api.FindOrderDetails(api.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: orders / 2})
	noError(t, err)
	middle := api.order(orders / 2)
	server.Stop()
	content, err := os.ReadFile(server.Store)
	noError(t, err)
	page := bytes.LastIndex(content, []byte(middle)) / pageSize * pageSize
	clear(content[page : page+pageSize])
	noError(t, os.WriteFile(server.Store, content, 0o600))

	server.Restart()
	api.resume()
	server.AwaitLog("file is damaged")
	server.Stop()

	var calls int
	_, err = fmt.Sscan(regexp.MustCompile(`\d+ calls recovered`).FindString(runSQLiteDocs(t, server, "A damaged file")), &calls)
	if err != nil || calls >= orders || calls < orders-40 {
		t.Fatalf("%d calls were recovered (%v), want all but a page of %d", calls, err, orders)
	}
	api = wantRestored(t, harness.Start(t, "--store", filepath.Join(filepath.Dir(server.Store), "recovered.db")), true)
	api.resume()
	if _, err := endOf(api.watch(lookup.GetId())); api.ctx.Err() != nil {
		t.Fatalf("the lookup behind a lost order never ran: %v", err)
	}
	tickets := map[int64]string{}
	for id := range int64(orders) {
		tickets[id+1] = api.order(id + 1)
	}
	api.wantConfirmed(tickets)
}
