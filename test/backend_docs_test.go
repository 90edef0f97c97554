//go:build unix

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// pageBlock returns the first code block of a page that starts with the prefix, less that prefix.
func pageBlock(t *testing.T, page, prefix string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)```\\w+\n" + regexp.QuoteMeta(prefix) + "(.*?)```").FindStringSubmatch(projectFile(t, page))
	if block == nil {
		t.Fatalf("no code block starts with %q", prefix)
	}
	return block[1]
}

// maskRun hides what differs from run to run: times, ticket ids and workers' numbers.
func maskRun(output string) string {
	return regexp.MustCompile(`(\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(\.\d+)?|[a-z0-9]{32}|worker \d+`).ReplaceAllString(output, "_")
}

func backendScript(t *testing.T, body string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "backend.sh")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheDocumentedCommandFilesTheDocumentedEvent(t *testing.T) {
	t.Chdir(t.TempDir())
	shopper := newShopper(t, harness.Start(t, "--fulfill-command="+backendScript(t, pageBlock(t, "docs/backends.md", "#!/bin/sh\n"))))
	shopper.buy(1, "unicorn")
	if got := shopper.outcome(1); got.GetStatus() != ordersv1.Status_STATUS_REJECTED {
		t.Errorf("want a rejection, got %v", got)
	}

	noError(t, onlyError(shopper.Order(shopper.ctx, &ordersv1.OrderRequest{
		Account: "hello", OrderId: 1234, Currency: "EUR", Items: []*ordersv1.Item{{Sku: "tea", Quantity: 2, UnitPrice: 1299}},
	})))
	order := shopper.outcome(1234)
	if order.GetReceipt() != "filed as "+order.GetWorkId() {
		t.Fatalf("got %v", order)
	}
	filed, err := os.ReadFile(filepath.Join("outbox", order.GetWorkId()+".json"))
	noError(t, err)
	decode := func(event string) (value any) {
		if err := json.Unmarshal([]byte(maskRun(event)), &value); err != nil {
			t.Fatal(err)
		}
		return value
	}
	if documented := "{" + pageBlock(t, "docs/backends.md", "{"); !reflect.DeepEqual(decode(string(filed)), decode(documented)) {
		t.Errorf("got\n%s\nbut the page shows\n%s", filed, documented)
	}
}

func TestTheDocumentedCommandFilesAnAmendedOrderOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	script := backendScript(t, pageBlock(t, "docs/backends.md", "#!/bin/sh\n"))
	for count, step := range []struct {
		work, sku     string
		exit          int
		filed, alerts string
	}{
		{work: "first", sku: "unicorn", exit: 65},
		{work: "first", sku: "tea", exit: 65},
		{work: "reopened", sku: "tea", filed: "tea"},
		{work: "reopened", sku: "unicorn", filed: "tea", alerts: "amended"},
	} {
		for range 2 {
			cmd := exec.Command(script)
			cmd.Env = append(os.Environ(), "ORDERD_WORK_ID="+step.work)
			cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"data":{"items":[{"sku":%q}],"payload":{"amendCount":9},"amendCount":%d}}`, step.sku, count))
			output, _ := cmd.CombinedOutput()
			filed, _ := os.ReadFile("outbox/" + step.work + ".json")
			alerts, _ := os.ReadFile("alerts.txt")
			holds := func(file []byte, text string) bool {
				return (len(file) == 0) == (text == "") && strings.Contains(string(file), text)
			}
			if cmd.ProcessState.ExitCode() != step.exit || !holds(filed, step.filed) || !holds(alerts, step.alerts) {
				t.Fatalf("amendment %d: %v, output %q, filed %q, alerts %q; want %+v", count, cmd.ProcessState, output, filed, alerts, step)
			}
		}
	}
}

// startPianoShop runs the example backend, which calls back with the token, and an orderd for it.
func startPianoShop(t *testing.T, token, packing, callbackTimeout string, flags ...string) (shop *harness.Process, api stubs) {
	t.Helper()
	// Each needs the other's address, so orderd starts twice.
	server := harness.StartEnv(t, []string{"ORDERD_CALLBACK_TIMEOUT=" + callbackTimeout},
		"--admin-token=admin", "--backend-token=warehouse", "--webhook-secret="+shopSecret)
	example := exec.Command(harness.Binary(t, "./examples/webhook"), "--listen=127.0.0.1:0", "--orderd="+server.Addr, "--packing="+packing)
	example.Env = append(os.Environ(), "WEBHOOK_SECRET="+shopSecret, "BACKEND_TOKEN="+token)
	shop = harness.Spawn(t, example)
	url := "http://" + shop.AwaitLog(`listening on (\S+)\n`)[1]
	server.Restart(append(flags, "--fulfill-url="+url, "--notify-url="+url)...)
	return shop, stubsOf(t, server.Conn()).withHeader("authorization", "Bearer admin")
}

func orderFor(number, sku string) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{Account: "hello", OrderNumber: number, Items: []*ordersv1.Item{{Sku: sku, Quantity: 1}}}
}

func (s stubs) numbered(number string) *ordersv1.OrderDetails {
	s.t.Helper()
	order, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderNumber: number})
	noError(s.t, err)
	return order
}

func TestTheExampleCallsBackAboutAnAmendedOrderAndIsNotified(t *testing.T) {
	shop, api := startPianoShop(t, "warehouse", "0s", "1h")
	_, err := api.Order(api.ctx, orderFor("#1", "unicorn"))
	noError(t, err)
	shop.AwaitLog(`order "#1": notified of order.rejected`)

	amended, err := api.AmendOrder(api.ctx, &ordersv1.AmendOrderRequest{Order: orderFor("#1", "piano"), Force: true})
	noError(t, err)
	_, err = api.RetryTicket(api.ctx, &activev1.RetryTicketRequest{Id: amended.GetTicketId(), Force: true})
	noError(t, err)
	shop.AwaitLog(`order "#1": called back with parcel 1`)
	shop.AwaitLog(`(?s)notified of order.reopened.*notified of order.confirmed`)
	if order := api.numbered("#1"); order.GetReceipt() != "parcel 1" || order.GetAttemptCount() != 2 || strings.Contains(shop.Log(), "failed") {
		t.Errorf("got %v, and the shop logged:\n%s", order, shop.Log())
	}
}

func TestTheOutageRunbookSettlesEachOrderAsItSays(t *testing.T) {
	_, runbook, _ := strings.Cut(projectFile(t, "docs/runbooks.md"), "\n## Backend outage\n")
	t.Chdir(t.TempDir())
	// The backend's receipt is the event itself, which shows what it was sent.
	server := harness.Start(t, "--max-attempts=1", "--fulfill-command="+backendScript(t, "test -e mended && cat"))
	api := stubsOf(t, server.Conn())
	outcomes := map[string]string{
		"EU-1": "STATUS_CANCELLED refunded",
		"EU-2": "STATUS_CONFIRMED shipped by hand",
		"EU-3": "STATUS_REJECTED out of stock",
		"EU-4": `STATUS_CONFIRMED .*"sku":"tea".*"amendCount":1`,
		"EU-5": `STATUS_CONFIRMED .*"sku":"coffee"`,
	}
	finish := func(number string) *ordersv1.OrderDetails {
		_, _ = endOf(api.watch(api.numbered(number).GetTicketId())) // The order says how it ended.
		return api.numbered(number)
	}
	for number := range outcomes {
		_, err := api.Order(api.ctx, orderFor(number, "coffee"))
		noError(t, err)
	}
	for number := range outcomes {
		if order := finish(number); order.GetStatus() != ordersv1.Status_STATUS_FAILED {
			t.Fatalf("the outage left %v", order)
		}
	}

	noError(t, os.WriteFile("mended", nil, 0o600))
	path := filepath.Dir(harness.Binary(t, "./cmd/orderctl")) + ":" + os.Getenv("PATH")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(runbook, -1) {
		cmd := exec.CommandContext(api.ctx, "sh", "-ec", block[1])
		cmd.Env = append(os.Environ(), "ORDERCTL_SERVER="+server.Addr, "PATH="+path)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s\n%v\n%s", block[1], err, output)
		}
	}
	for number, want := range outcomes {
		order := finish(number)
		if got := fmt.Sprint(order.GetStatus(), " ", order.GetReason()+order.GetReceipt()); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s ended as %s, want %s", number, got, want)
		}
	}
}
