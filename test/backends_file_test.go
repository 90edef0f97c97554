//go:build unix

package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// A shopDir holds a backends file and the files that it names.
type shopDir struct {
	t    *testing.T
	path string
}

func (d shopDir) save(name, content string) (path string) {
	d.t.Helper()
	// A process forked while a script is open would make it "busy" to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path = filepath.Join(d.path, name)
	noError(d.t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// story is how an order ended, with each step's backend and replies.
func story(order *ordersv1.OrderDetails) string {
	told := order.GetStatus().String()
	for _, step := range order.GetSteps() {
		told += fmt.Sprintf(", %s: %s", step.GetBackend(), strings.Trim(step.GetReceipt()+step.GetReason()+"/"+step.GetUndoReceipt(), "/"))
	}
	return told
}

// buyAs places an order for one item, and returns its ticket.
func (a jsonAPI) buyAs(account, number, sku string) (ticket string) {
	a.t.Helper()
	order := fmt.Sprintf(`{"account": %q, "orderNumber": %q, "items": [{"sku": %q, "quantity": 1}]}`, account, number, sku)
	return a.call("POST /v1/orders", order).ok().header.Get("Ticket-Id")
}

func (a jsonAPI) wantStory(number, want string) {
	a.t.Helper()
	get := func() *ordersv1.OrderDetails {
		return decodeAnswer(a.call("GET /v1/orders/"+number, ""), &ordersv1.OrderDetails{})
	}
	a.call("GET /v1/tickets/"+get().GetTicketId()+"?wait=60s", "").ok()
	if got := story(get()); got != want {
		a.t.Errorf("order %s: got  %s\nwant %s", number, got, want)
	}
}

func TestABackendsFileRoutesUndoesAndIsReadAgain(t *testing.T) {
	t.Parallel()
	example := exec.Command(harness.Binary(t, "./examples/webhook"), "--listen", "127.0.0.1:0")
	example.Env = append(os.Environ(), "WEBHOOK_SECRET="+shopSecret)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: harness.Spawn(t, example).AwaitLog(`listening on (\S+)\n`)[1]})
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, work := r.Header.Get("Webhook-Id"), r.Header.Get("Idempotency-Key"); id != work {
			t.Errorf("the work %s has the webhook-id %s", work, id)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(shop.Close)

	dir := shopDir{t, t.TempDir()}
	dir.save("shop.whsec", shopSecret)
	dir.save("till.token", "till-secret")
	dir.save("other.token", "other-secret")
	dir.save("labels.sh", "#!/bin/sh\ncase $(cat) in *order.undo*) printf torn ;; *) printf label ;; esac\n")
	content := fmt.Sprintf(`backends:
  payments: {url: %q, secret_file: shop.whsec}
  stock: {url: %[1]q, secret_file: shop.whsec}
  till: {fetch: true, token_file: till.token}
  other: {fetch: true, token_file: other.token}
  labels: {command: ./labels.sh}
steps:
  - {name: charge, backend: payments, undo: send}
  - {name: reserve, backend: stock, undo: send}
  - {name: ship, backend: labels, accounts: {corner: till}}
`, shop.URL)
	file := dir.save("backends.yaml", content)
	if said := mustRun(t, "check", "--backends", file); !strings.Contains(said, "is valid") {
		t.Errorf("check said %s", said)
	}
	server := harness.Start(t, "--backends", file, "--admin-token=boss", "--webhook-secret="+retiredSecret)
	admin, till, other := jsonAPIOf(t, server).as("boss"), jsonAPIOf(t, server).as("till-secret"), jsonAPIOf(t, server).as("other-secret")

	t.Log("three steps, and the undoing of one")
	elsewhere := admin.buyAs("ada", "1", "tea")
	admin.wantStory("1", "STATUS_CONFIRMED, payments: charged, stock: reserved, labels: label")
	admin.buyAs("ada", "2", "unicorn")
	admin.wantStory("2", "STATUS_REJECTED, payments: charged/refunded, stock: unicorns are out of stock, : ")

	t.Log("an account's own backend, whose token sees nothing else")
	ticket := admin.buyAs("corner", "3", "tea")
	other.call("POST /v1/work:fetch", `{"backend": "till"}`).refused(http.StatusForbidden, "WRONG_BACKEND", "only the work of other")
	work := decodeAnswer(till.call("POST /v1/work:fetch", `{"backend": "till", "wait": "60s"}`), &ordersv1.FetchWorkResponse{}).GetWork()[0].GetData()
	answer := fmt.Sprintf(`{"workId": %q, "receipt": "bag"}`, work.GetWorkId())
	for _, stranger := range []struct {
		jsonAPI
		number, ticket string
	}{{other, "3", ticket}, {till, "1", elsewhere}} {
		stranger.call("GET /v1/orders/"+stranger.number, "").refused(http.StatusNotFound, "ORDER_NOT_FOUND", "")
		stranger.call("POST /v1/orders/"+stranger.number+":complete", answer).refused(http.StatusNotFound, "ORDER_NOT_FOUND", "")
		stranger.call("POST /v1/orders/"+stranger.number+":complete", `{"failure": "x", "attemptCount": 3}`).refused(http.StatusNotFound, "ORDER_NOT_FOUND", "")
		stranger.call("POST /v1/orders/"+stranger.number+":heartbeat", "{}").refused(http.StatusNotFound, "ORDER_NOT_FOUND", "")
		stranger.call("GET /v1/tickets/"+stranger.ticket+"?wait=60s", "").refused(http.StatusNotFound, "TICKET_NOT_FOUND", "")
		stranger.call("GET /v1/tickets/"+stranger.ticket+":watch", "").refused(http.StatusNotFound, "TICKET_NOT_FOUND", "")
	}
	till.call("POST /v1/orders/3:complete", answer).ok()
	till.wantStory("3", "STATUS_CONFIRMED, payments: charged, stock: reserved, till: bag")

	t.Log("a bad file changes no route, and keeps no revoked token alive")
	dir.save("backends.yaml", strings.Replace(content, "backend: labels", "backend: lables", 1))
	dir.save("other.token", "# revoked")
	if said, code := harness.Run(t, "check", "--backends", file); code != 1 || !strings.Contains(said, "line 10 of") {
		t.Errorf("check exited %d after %s", code, said)
	}
	noError(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	server.AwaitLog(`ERROR.*backends file not reloaded.*line 10 of`)
	other.call("GET /v1/orders/1", "").refused(http.StatusUnauthorized, "BAD_TOKEN", "")
	admin.buyAs("ada", "4", "tea")
	admin.wantStory("4", "STATUS_CONFIRMED, payments: charged, stock: reserved, labels: label")

	t.Log("a good one leads the waiting orders a new way, here to orderctl work")
	admin.call("POST /v1/pool:pause", "{}").ok()
	admin.buyAs("ada", "5", "tea")
	dir.save("backends.yaml", content[:strings.Index(content, "  - ")]+"  - {name: label, backend: labels, undo: send}\n  - {name: pack, backend: till, undo: send}\n")
	noError(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	server.AwaitLog(`backends file reloaded.*steps=2`)
	admin.call("POST /v1/pool:resume", "{}").ok()
	pack := dir.save("pack.sh", `#!/bin/sh
case $(cat) in
*order.undo*) printf unpacked ;;
*unicorn*) echo "no box is big enough" >&2; exit 65 ;;
*) printf '%s %s' "$1" "${ORDERCTL_TOKEN-without the token}" ;;
esac
`)
	cmd := operator{t, server.Addr}.command(t.Context(), "work", "--backend", "till", "--", pack, "--packed")
	cmd.Env = append(cmd.Env, "ORDERCTL_TOKEN=till-secret")
	worker := harness.Spawn(t, cmd)
	admin.wantStory("5", "STATUS_CONFIRMED, labels: label, till: --packed without the token")
	admin.buyAs("ada", "6", "unicorn")
	admin.wantStory("6", "STATUS_REJECTED, labels: label/torn, till: no box is big enough")
	worker.Stop()
}

func TestACancelStopsTheCommandOfOrderctlWorkAndUndoesItsStep(t *testing.T) {
	t.Parallel()
	dir := shopDir{t, t.TempDir()}
	file := dir.save("backends.yaml", "backends: {till: {fetch: true, heartbeat_timeout: 6s}}\nsteps: [{name: pack, backend: till, undo: send}]")
	pack := dir.save("pack.sh", "#!/bin/sh\ngrep -q order.undo && printf unpacked && exit\necho packing >&2\nsleep 600\n")
	server := harness.Start(t, "--backends", file)
	operator{t, server.Addr}.start("work", "--backend", "till", "--", pack)
	api := jsonAPIOf(t, server)

	wantLine(t, api.stream("/v1/tickets/"+api.buyAs("ada", "1", "tea")+":watch"), "packing")
	api.call("POST /v1/orders/1:cancel", "{}").ok()
	api.call("GET /v1/tickets/"+api.buyAs("ada", "1", "tea")+"?wait=60s", "").ok()
	order := decodeAnswer(api.call("GET /v1/orders/1", ""), &ordersv1.OrderDetails{})
	if order.GetStatus() != ordersv1.Status_STATUS_CANCELLED || order.GetSteps()[0].GetUndoReceipt() != "unpacked" {
		t.Errorf("got %s", story(order))
	}
}
