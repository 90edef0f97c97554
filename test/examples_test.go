//go:build integration

package test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// debianPython is the interpreter that sees Debian's packages, whichever comes first on the PATH.
const debianPython = "/usr/bin/python3"

// startExample runs a script from examples/ in dir, with more environment variables.
func startExample(t *testing.T, interpreter, script, argument, dir string, env ...string) *harness.Process {
	cmd := exec.Command(testenv.Program(t, interpreter), filepath.Join(harness.Root(), "examples", script), argument)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return harness.Spawn(t, cmd)
}

// generatePythonStubs runs the command in the docs, and returns the directory that it fills.
func generatePythonStubs(t *testing.T) string {
	testenv.Program(t, "protoc")
	testenv.Program(t, "grpc_python_plugin")
	if exec.Command(debianPython, "-c", "import grpc, google.protobuf").Run() != nil {
		testenv.Missing(t, "needs python3-grpcio and python3-protobuf")
	}
	dir := t.TempDir()
	documented := captures(`(?m)^(protoc (?:.*\\\n)*.*)`, projectFile(t, "docs/http.md"))[0]
	cmd := exec.Command("sh", "-c", strings.ReplaceAll(documented, "=stubs", `="$STUBS"`))
	cmd.Dir, cmd.Env = harness.Root(), append(os.Environ(), "STUBS="+dir)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", documented, err, output)
	}
	return dir
}

func TestExampleStorefrontInPython(t *testing.T) {
	stubs, dir := generatePythonStubs(t), t.TempDir()
	server := harness.Start(t, "--client-token=shop", "--admin-token=ops", "--start-paused")
	start := func(number, token string) *harness.Process {
		return startExample(t, debianPython, "python/storefront.py", number, dir, "PYTHONPATH="+stubs, "ORDERD_ADDR="+server.Addr, "CLIENT_TOKEN="+token)
	}
	api := jsonAPIOf(t, server).as("ops")

	storefront := start("EU-1", "shop")
	storefront.AwaitLog("ticket STATE_QUEUED")
	api.call("POST /v1/pool:resume", "").ok()
	storefront.AwaitLog("ticket STATE_SUCCEEDED\nevent EU-1 STATUS_CONFIRMED")
	server.Stop()
	server.Restart("--start-paused=false")
	api.place("EU-2")
	storefront.AwaitLog("event EU-2 STATUS_CONFIRMED")
	if strings.Count(storefront.Log(), "event EU-1") != 1 {
		t.Error("the feed did not resume from its cursor")
	}

	stranger := start("EU-3", "guess")
	if stranger.Wait() != 1 || !strings.Contains(stranger.Log(), "UNAUTHENTICATED") {
		t.Error("a wrong token was not reported")
	}
}

func TestExampleBackendInPython(t *testing.T) {
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	// Each needs the other's address, so orderd starts twice.
	server := harness.Start(t, "--admin-token=ops", "--backend-token=warehouse")
	dir := t.TempDir()
	runProgram(t, debianPython, "-c", `import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])`, filepath.Join(dir, "backend.db"), `
		CREATE TABLE orders (ticket TEXT PRIMARY KEY, amend_count INTEGER, content TEXT, receipt TEXT);
		INSERT INTO orders VALUES ('a-ticket', 0, '{}', 'an old parcel')`)
	backend := startExample(t, debianPython, "python/backend.py", "0", dir,
		"WEBHOOK_SECRET="+secret, "ORDERD_URL=http://"+server.HTTPAddr, "BACKEND_TOKEN=warehouse")
	webhook := "http://127.0.0.1:" + backend.AwaitLog(`listening on port (\d+)\n`)[1]
	server.Restart("--fulfill-url", webhook, "--webhook-secret", secret, "--callback-timeout=1h")
	api := jsonAPIOf(t, server).as("ops")
	outcome := func(ticket, path string) *ordersv1.OrderDetails {
		api.call("GET /v1/tickets/"+ticket+"?wait=60s", "").ok()
		return decodeAnswer(api.call("GET /v1/orders/"+path, ""), new(ordersv1.OrderDetails))
	}

	ticket := api.place("EU/#1")
	shipped := outcome(ticket, "EU%2F%231")
	if shipped.GetReceipt() != "parcel for EU/#1" {
		t.Fatalf("the order ended as %v", shipped)
	}

	unicorn := api.call("POST /v1/orders", `{"account": "hello", "orderId": 2, "items": [{"sku": "unicorn", "quantity": 1}]}`).ok().header.Get("Ticket-Id")
	rejected := outcome(unicorn, "2")
	if rejected.GetStatus() != ordersv1.Status_STATUS_REJECTED {
		t.Fatalf("the order for a unicorn ended as %v", rejected)
	}
	api.call("POST /v1/orders/2:amend", `{"order": {}, "updateMask": "items", "force": true}`).ok()
	api.call("POST /v1/tickets/"+unicorn+":retry", `{"force": true}`).ok()
	if order := outcome(unicorn, "2"); order.GetReceipt() != "parcel for 2" {
		t.Fatalf("the amended order ended as %v", order)
	}

	signer, err := standardwebhooks.NewWebhook(secret)
	noError(t, err)
	direct := jsonAPIOf(t, server)
	direct.base = webhook
	number := `"again"`
	deliver := func(id string, amendCount int, at time.Time, tampering string) jsonAnswer {
		event := fmt.Sprintf(`{"type": "order.fulfill", "data": {"workId": %q, "orderNumber": %s, "amendCount": %d, "items": []}}`, id, number, amendCount)
		signature, err := signer.Sign(id, at, []byte(event))
		noError(t, err)
		return direct.with("Webhook-Id", id).with("Webhook-Timestamp", fmt.Sprint(at.Unix())).with("Webhook-Signature", "v1,old "+signature).call("POST /", event+tampering)
	}
	for amendCount := range 2 {
		if repeat := deliver(shipped.GetWorkId(), amendCount, time.Now(), "").ok(); repeat.body != "parcel for EU/#1" {
			t.Errorf("a repeat got %q", repeat.body)
		}
	}
	backend.AwaitLog("ALERT: amended")
	if repeat := deliver("a-ticket", 0, time.Now(), "").ok(); repeat.body != "an old parcel" {
		t.Errorf("a repeat of an order that was stored by its ticket id got %q", repeat.body)
	}
	if late := deliver(rejected.GetWorkId(), 1, time.Now(), ""); late.status != http.StatusUnprocessableEntity {
		t.Errorf("a late copy of the rejected work got %d", late.status)
	}
	for _, forged := range []jsonAnswer{deliver("new", 0, time.Now(), " "), deliver("new", 0, time.Now().Add(-time.Hour), ""), direct.call("POST /", "{}")} {
		if forged.status != http.StatusUnauthorized {
			t.Errorf("a forged request got %d", forged.status)
		}
	}
	if log := backend.Log(); strings.Count(log, "shipping") != 2 || strings.Count(log, "ALERT") != 1 {
		t.Error("want two orders shipped, and one alert")
	}
	if first := deliver("new", 0, time.Now(), ""); first.status != http.StatusAccepted {
		t.Errorf("a new order got %d", first.status)
	}

	// A number that is not text makes ship raise an exception.
	number = "7"
	deliver("broken", 0, time.Now(), "")
	backend.AwaitLog("shipping 7")
	if order := outcome(api.place("next"), "next"); order.GetReceipt() != "parcel for next" {
		t.Errorf("the order after a failed one ended as %v", order)
	}
	backend.AwaitLog("ALERT: could not finish 7")
}

func TestExampleInNode(t *testing.T) {
	server := harness.Start(t, "--client-token=shop", "--admin-token=ops", "--queue-limit=1", "--start-paused")
	api := jsonAPIOf(t, server).as("ops")
	api.place("1")
	start := func(token string) *harness.Process {
		return startExample(t, "node", "node/order.mjs", "EU/#2", t.TempDir(), "ORDERD_URL=http://"+server.HTTPAddr, "CLIENT_TOKEN="+token)
	}
	shop := start("shop")
	server.AwaitLog("ResourceExhausted")
	api.call("POST /v1/pool:resume", "").ok()
	if shop.Wait() != 0 || !strings.HasPrefix(shop.Log(), "EU/#2 STATUS_CONFIRMED 2598") {
		t.Error("the order was not confirmed")
	}
	if stranger := start("guess"); stranger.Wait() != 1 || !strings.Contains(stranger.Log(), "BAD_TOKEN") {
		t.Error("a wrong token was not reported")
	}
}

func TestExampleInNodeShowsItsUsage(t *testing.T) {
	server := harness.Start(t)
	cmd := exec.Command(testenv.Program(t, "node"), filepath.Join(harness.Root(), "examples/node/order.mjs"))
	cmd.Env = append(os.Environ(), "ORDERD_URL=http://"+server.HTTPAddr)
	if shop := harness.Spawn(t, cmd); shop.Wait() != 2 || strings.TrimSpace(shop.Log()) != "usage: node order.mjs ORDER_NUMBER" {
		t.Errorf("want exit 2 and a usage line, got:\n%s", shop.Log())
	}
}

// fastAPIShop has a mistake in its model: a total need not be under 100.
const fastAPIShop = `
import fastapi, pydantic, uvicorn

class Order(pydantic.BaseModel):
    total: pydantic.conint(lt=100)

class Event(pydantic.BaseModel):
    data: Order

app = fastapi.FastAPI()

@app.post("/")
def fulfill(event: Event) -> None:
    raise fastapi.HTTPException(422, "sold out", headers={"Orderd-Verdict": "rejected"})

uvicorn.run(app, host="127.0.0.1", port=%d)
`

func TestFastAPIsOwn422RejectsNoOrder(t *testing.T) {
	if exec.Command(debianPython, "-c", "import fastapi, uvicorn").Run() != nil {
		testenv.Missing(t, "needs python3-fastapi")
	}
	address := testenv.ReservePort(t)
	harness.Spawn(t, exec.Command(debianPython, "-c", fmt.Sprintf(fastAPIShop, address.Port()))).AwaitLog("Uvicorn running")
	shopper := newShopper(t, harness.Start(t, "--fulfill-url=http://"+address.String(), "--max-attempts=1"))

	noError(t, onlyError(shopper.Order(shopper.ctx, &ordersv1.OrderRequest{
		Account: "hello", OrderId: 1, Currency: "EUR", Items: []*ordersv1.Item{{Sku: "piano", Quantity: 1, UnitPrice: 450000}},
	})))
	if got := shopper.outcome(1); got.GetStatus() != ordersv1.Status_STATUS_FAILED || !regexp.MustCompile(`422.*Orderd-Verdict: rejected.*"total"`).MatchString(got.GetReason()) {
		t.Errorf("want a failure with advice and FastAPI's complaint, got {%v}", got)
	}
	shopper.buy(2, "tea")
	if got := shopper.outcome(2); got.GetStatus() != ordersv1.Status_STATUS_REJECTED || !strings.Contains(got.GetReason(), "sold out") {
		t.Errorf("want the shop's own rejection, got {%v}", got)
	}
}
