//go:build integration

package test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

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
