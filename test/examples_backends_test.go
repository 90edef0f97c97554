//go:build integration && unix

package test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestExampleFetcherAndGRPCBackendInPython(t *testing.T) {
	t.Parallel()
	stubs, stock, till, dir := generatePythonStubs(t), t.TempDir(), t.TempDir(), shopDir{t, t.TempDir()}
	const noCache = "PYTHONDONTWRITEBYTECODE=1"
	port := startExample(t, debianPython, "python/grpc_backend.py", "0", stock, noCache, "PYTHONPATH="+stubs, "BEARER=stock-secret").AwaitLog(`port (\d+)\n`)[1]
	dir.save("stock.bearer", "stock-secret")
	dir.save("till.token", "till-secret")
	dir.save("refuse.sh", "#!/bin/sh\nif grep -q anvil; then echo too heavy >&2; exit 65; fi\nprintf parcel\n")
	server := harness.Start(t, "--admin-token=boss", "--backends", dir.save("backends.yaml", `backends:
  stock: {grpc: "127.0.0.1:`+port+`", bearer_file: stock.bearer}
  till: {fetch: true, token_file: till.token}
  post: {command: refuse.sh}
steps:
  - {name: reserve, backend: stock, undo: send, accounts: {corner: till}}
  - {name: pack, backend: till, undo: send}
  - {name: ship, backend: post}
`))
	fetcher := startExample(t, debianPython, "python/fetcher.py", "till", till, noCache, "ORDERD_URL=http://"+server.HTTPAddr, "BACKEND_TOKEN=till-secret")
	api := jsonAPIOf(t, server).as("boss")

	api.buyAs("ada", "EU-1", "tea")
	api.wantStory("EU-1", "STATUS_CONFIRMED, stock: reserved EU-1, till: reserved EU-1, post: parcel")
	server.Kill()
	fetcher.AwaitLog("will try again")
	server.Restart()
	api = jsonAPIOf(t, server).as("boss")
	api.buyAs("ada", "2", "anvil")
	api.buyAs("ada", "3", "unicorn")
	api.buyAs("corner", "4", "unicorn")
	api.wantStory("2", "STATUS_REJECTED, stock: reserved 2/released 2, till: reserved 2/released 2, post: too heavy")
	api.wantStory("3", "STATUS_REJECTED, stock: unicorns are out of stock, : , : ")
	api.wantStory("4", "STATUS_REJECTED, till: unicorns are out of stock, : , : ")
	const repeat = `import ledger; [print(ledger.perform("order.fulfill", "5", "w", "", n, ["tea"]).text) for n in (0, 1, 1)]`
	amended := exec.Command(debianPython, "-B", "-c", repeat)
	amended.Dir, amended.Env = t.TempDir(), []string{"PYTHONPATH=" + filepath.Join(harness.Root(), "examples/python")}
	if said, err := amended.CombinedOutput(); strings.Count(string(said), "reserved 5") != 3 || strings.Count(string(said), "ALERT") != 1 {
		t.Errorf("work that came again after an amendment should raise one alert: %v\n%s", err, said)
	}
	for _, ledger := range []string{stock, till} {
		const query = "SELECT group_concat(sku), (SELECT count(*) FROM answers WHERE text = 'undone') FROM reserved"
		if got, err := exec.Command(testenv.Program(t, "sqlite3"), filepath.Join(ledger, "ledger.db"), query).Output(); string(got) != "tea|1\n" {
			t.Errorf("a ledger holds %q, %v; want the tea alone, and one piece of work that was undone", got, err)
		}
	}
}

func TestExampleOutboxSurvivesKillsAndBadRows(t *testing.T) {
	t.Parallel()
	const orders = 150
	shop := testenv.Postgres(t)
	testenv.Exec(t, shop, projectFile(t, "examples/outbox/outbox.sql")+fmt.Sprintf(`
		INSERT INTO outbox (order_number, action, request) VALUES
			('invalid', 'order', '{}'), ('invalid', 'cancel', '{}'), ('misspelt', 'order', '{"acount": "ada"}'),
			('large', 'order', jsonb_build_object('account', 'ada', 'metadata', jsonb_build_object('note', repeat('n', 300000))));
		INSERT INTO outbox (order_number, action, request)
		SELECT n, action, request::jsonb FROM generate_series(1, %d) n, (VALUES ('order', '{"account": "ada"}'), ('cancel', '{}')) AS rows (action, request)
		WHERE action = 'order' OR n %% 2 = 0 ORDER BY n, action DESC`, orders))
	server := harness.Start(t, "--start-paused")
	relay := func() *harness.Process {
		return startProgram(t, "./examples/outbox", "SHOP_DATABASE="+shop, "ORDERD_ADDR="+server.Addr)
	}
	awaitRows := func(most int) {
		testenv.Exec(t, shop, fmt.Sprintf(`SET statement_timeout = '2min';
			DO $$ BEGIN WHILE (SELECT count(*) FROM outbox) > %d LOOP PERFORM pg_sleep(0.002); END LOOP; END $$`, most))
	}

	for most := 200; most > 50; most -= 40 {
		one, other := relay(), relay()
		awaitRows(most)
		one.Kill()
		if most == 120 {
			server.Restart()
		}
		other.Kill()
	}
	relay()
	awaitRows(4)
	const left = "SELECT string_agg(order_number || ' ' || action || ' ' || (refusal IS NOT NULL), ', ' ORDER BY id) FROM outbox"
	if got, want := testenv.Query[string](t, shop, left), "invalid order true, invalid cancel false, misspelt order true, large order true"; got != want {
		t.Errorf("the outbox holds %s\nwant %s", got, want)
	}
	testenv.Exec(t, shop, `UPDATE outbox SET request = '{"account": "ada"}', refusal = NULL WHERE order_number = 'invalid' AND action = 'order'`)
	awaitRows(2)

	listed := jsonAPIOf(t, server).call("GET /v1/orders?pageSize=1000", "").ok().body
	if accepted, cancelled := strings.Count(listed, "STATUS_ACCEPTED"), strings.Count(listed, "STATUS_CANCELLED"); accepted != orders/2 || cancelled != orders/2+1 {
		t.Errorf("%d orders are accepted and %d cancelled, want %d and %d", accepted, cancelled, orders/2, orders/2+1)
	}
}

func startProgram(t *testing.T, pkg string, env ...string) *harness.Process {
	cmd := exec.Command(harness.Binary(t, pkg))
	cmd.Env = append(cmd.Environ(), env...)
	return harness.Spawn(t, cmd)
}
