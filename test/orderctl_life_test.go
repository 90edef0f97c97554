package test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlTakesOrderNumbers(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1").Addr}
	ticket := ctl.run(0, "order", "000000123", "--account=a", "--json").prints(`"orderId":"123","orderNumber":"000000123"`).column("ticketId")
	ctl.run(0, "order", "123", "--account=a").prints("Order 000000123 is accepted, with ticket " + ticket)
	ctl.run(0, "import", importFile(t, `{"orderId":"0123","account":"a"}`)).prints("1 accepted")
	ctl.run(0, "find", "0123").prints(`^Order +000000123$`)
	ctl.run(0, "ticket", "list", "--method=Order", "--key=00123", "--json").lists("id", ticket)
	ctl.run(8, "order", "123", "--account=a", "--currency=EUR").warns("differs in currency")

	ctl.run(4, "order", "#1001", "--account=unlucky", "--wait").warns("order #1001 ran out of attempts")
	ctl.run(4, "ticket", "watch", ctl.ticketOf("#1001")).warns("order #1001 ran out of attempts")
	ctl.run(0, "retry", "--failed", "--dry-run").prints(`^#1001 +unlucky`)
	ctl.run(0, "retry", "--failed", "--dry-run", "--json").prints(`"orderId":"0","orderNumber":"#1001"`)
	ctl.run(0, "list").prints(`^#1001 +unlucky +failed.*\n000000123 +a +confirmed.*\n\z`)
	ctl.run(5, "get", "1001")
	ctl.run(2, "get", "123\r").warns("control characters")
}

func TestOrderctlSchedulesAndSaysWhyOrdersWait(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--workers=1", "--retry-min=1h", "--retry-max=1h").Addr}
	address := importFile(t, "\ufeff{\r\n  \"city\": \"Köln <Süd>\"\r\n}\r\n")
	preorder := []string{"order", "pre", "--account=a", "--payload=@" + address, "--start-time=2200-01-01", "--expire-time=2200-01-02 10:00:00"}
	ctl.run(0, preorder...).prints("scheduled for 2200-01-01 00:00:00")
	ctl.run(0, preorder...)
	ctl.run(0, "get", "pre").prints(`Waiting for +its start time`, `Payload +{"city":"Köln <Süd>"}`, `Start time +2200-01-01 00:`, `Expiry time +2200-01-02 10:`)
	ctl.run(8, "order", "pre", "--account=a", "--start-time=2h").warns("A duration gives another time")

	lookup := strings.TrimSpace(ctl.run(0, "find", "pre", "--no-wait").stdout)
	ctl.run(0, "ticket", "get", lookup).prints(`Waiting for +an earlier call`)
	ctl.start("order", "retrying", "--account=unlucky", "--wait").AwaitLog("retrying at")
	ctl.start("order", "running", "--account=slow", "--wait").AwaitLog("attempt 1 running")
	ctl.start("order", "queued", "--account=a", "--wait").AwaitLog("queued, waiting for a free worker")
	ctl.run(0, "list").prints(`^queued .* a free worker$`, `^running .*:\d\d$`, `^retrying .*:\d\d +\S`, `^pre .* its start time$`)
	ctl.run(0, "pool", "pause")
	ctl.run(0, "list").prints(`^ORDER .* CREATED +REASON$`, `^queued .* waiting for the end of a pause$`)
	ctl.run(0, "cancel", "pre", "--reason=changed her mind").prints(`Status +cancelled`, `Reason +changed her mind`)
}

func TestOrderctlCancelsByForce(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1").Addr}
	ctl.run(4, "order", "#1", "--account=unlucky", "--wait")
	ctl.run(8, "cancel", "#1").warns("add --force")
	ctl.run(8, "ticket", "cancel", ctl.ticketOf("#1")).warns("orderctl cancel --force '#1'")
	for range 2 {
		ctl.run(0, "cancel", "#1", "--force", "--reason", "refunded").prints(`Status +cancelled`, `Reason +refunded`).warns("may have acted")
	}
	ctl.run(0, "retry", "--failed").prints("0 matched")

	running := ctl.start("order", "2", "--account=slow", "--wait")
	running.AwaitLog("attempt 1 running")
	ctl.run(0, "cancel", "2", "--force", "--reason=fraud").warns("Not cancelled yet")
	running.AwaitLog("order 2 was cancelled: fraud")

	ctl.run(0, "order", "3", "--account=a", "--wait")
	ctl.run(8, "cancel", "3", "--force").warns(`^Order 3 has ended as confirmed\.$`)
}

func TestOrderctlCancelsMany(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1").Addr}
	ctl.run(4, "order", "failed", "--account=unlucky", "--wait")
	ctl.run(0, "pool", "pause")
	ctl.pipe(`{"orderId":1,"account":"wrong"}
{"orderNumber":"#2","account":"wrong"}
{"orderId":3,"account":"right"}`, 0, "import", "-")
	wrong := ctl.run(0, "export", "--account=wrong").stdout

	ctl.pipe("3\n{", 2, "cancel", "-").warns("line 2", "Nothing was cancelled")
	ctl.pipe(wrong, 0, "cancel", "-", "--reason=wrong file").prints(`\A2 cancelled, 0 being undone or stopped, 0 refused, 0 not found\.$`)
	ctl.run(0, "list", "--status=cancelled", "--json").lists("reason", "wrong file wrong file")
	ctl.pipe(`{"orderId":1,"account":"wrong"}`, 0, "import", "-").prints(`\A0 accepted, 0 bad, 1 skipped as cancelled\.$`).warns("order 1 has been cancelled")
	ctl.run(8, "cancel", "failed", "3", "003", "4", "--json").prints(`\A{"cancelled":1,"pending":0,"refused":1,"notFound":1}$`).
		warns("Order failed is skipped: the order may have", "no order 4", "add --force")
	ctl.run(5, "cancel", "failed", "4", "--force").prints("^1 cancelled").warns("may have acted")
}

func TestOrderctlAmends(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag).Addr}
	ctl.run(0, "order", "007", "--account=a", "--item=a:1:5", "--item=b:1:5", "--currency=EUR", "--metadata=keep=1", "--metadata=door=2",
		`--payload={"to":"Bonn"}`, "--start-time=2200-01-01T00:00:00Z")
	ticket := ctl.ticketOf("7")
	amended := ctl.run(0, "amend", "7", "--item=c:2:7", "--metadata=door=3", "--json").prints(
		`"items":\[{"sku":"c","quantity":"2","unitPrice":"7"}\],"currency":"EUR","metadata":{"door":"3","keep":"1"}`,
		`"orderNumber":"007","payload":{"to":"Bonn"},"startTime":"2200-01-01T00:00:00Z"`, `"amendCount":1`, ticket)
	if amended.stderr != "" {
		t.Errorf("an order that the backend never saw got the warning %q", amended.stderr)
	}
	ctl.run(0, "amend", "7", "--priority=HIGH", "--customer=Ann").prints(`^Customer +Ann$`, `^Priority +high$`)
	ctl.run(2, "amend", "7", "--customer=Ann ").warns("customer must not begin or end with a space")
	ctl.run(0, "amend", "7", "--priority=normal", "--clear=customer", "--json").prints(`"customer":"","priority":"PRIORITY_UNSPECIFIED"`)
	ctl.run(0, "amend", "7", "--clear=start-time,metadata", "--clear=payload", "--metadata=new=1")
	ctl.run(0, "find", "7", "--json").prints(`"metadata":{"new":"1"},"total":"14"`, `"orderNumber":"007","waitingFor"`)
	ctl.run(8, "amend", "7", "--currency=USD", "--force").warns("succeeded already")
	ctl.run(5, "amend", "8", "--currency=USD")

	ctl.run(3, "order", "9", "--account=broke", "--wait")
	ctl.run(8, "amend", "9", `--payload={"card":2}`).warns("add --force")
	ctl.run(0, "amend", "9", `--payload={"card":2}`, "--force").prints(`Status +rejected`, `Amendments +1`).
		warns(`\AThe order is rejected.* ticket retry ` + ctl.ticketOf("9") + " --force")
}

func TestOrderctlRetrySkipsExpiredOrders(t *testing.T) {
	t.Parallel()
	backend := newMoodyBackend(t)
	ctl := operator{t, harness.Start(t, backend.flag, "--max-attempts=1").Addr}
	ctl.run(4, "order", "#1", "--account=unlucky", "--wait")
	ctl.run(4, "order", "#2", "--account=unlucky", "--wait")
	ctl.run(0, "amend", "#1", "--force", "--expire-time=2020-01-01")
	backend.repaired.Store(true)

	const advice = "orderctl amend --force --expire-time WHEN '#1'"
	ctl.run(4, "find", "#1").warns(advice)
	ctl.run(8, "ticket", "retry", ctl.ticketOf("#1")).warns(advice)
	ctl.run(0, "retry", "--failed", "--dry-run").prints(`^#2 .*\n1 would be retried`).warns("Order #1 has expired")
	ctl.run(0, "retry", "--failed").prints("2 matched, 1 retried, 0 had moved on, 1 skipped as expired").warns("Order #1 has expired", advice)
	ctl.run(0, "retry", "--failed", "--json").prints(`^{"matched":1,"retried":0,"skipped":1,"expired":1}$`)
	ctl.run(0, "amend", "--force", "--expire-time", "1h", "#1").warns("answer as before", "stays failed")
	ctl.run(0, "retry", "--failed").prints("1 matched, 1 retried")
	ctl.run(0, "find", "#1")
}

func TestOrderctlCompletes(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--callback-timeout=1h", "--max-attempts=1").Addr}
	waiting := ctl.start("order", "EU-1", "--account=later", "--wait")
	waiting.AwaitLog("attempt 1 waiting for the backend's callback")
	ctl.run(0, "heartbeat", "EU-1", "--progress=picking").prints(`Status +processing`, `Waiting for +the backend's callback`)
	ctl.run(0, "ticket", "get", ctl.ticketOf("EU-1")).prints(`Progress +picking`, `^1 +awaiting callback`)
	ctl.run(8, "ticket", "retry", ctl.ticketOf("EU-1")).warns("the order awaits a callback", "add --resend")
	ctl.run(0, "ticket", "retry", ctl.ticketOf("EU-1"), "--resend")
	waiting.AwaitLog("attempt 2 waiting for the backend's callback")
	ctl.run(8, "complete", "EU-1", "--receipt=shipped", "--amend-count=1")
	for range 2 {
		ctl.run(0, "complete", "EU-1", "--receipt=shipped", "--amend-count=0").prints(`Status +confirmed`, `Receipt +shipped`)
	}
	if code := waiting.Wait(); code != 0 {
		t.Errorf("exit %d, want 0", code)
	}
	ctl.run(8, "complete", "EU-1", "--reject=no").warns("orderctl get EU-1")
	ctl.run(8, "heartbeat", "EU-1")

	for _, id := range []string{"2", "3", "4"} {
		ctl.run(4, "order", id, "--account=unlucky", "--wait")
	}
	ctl.run(0, "complete", "2", "--receipt=").prints(`Status +confirmed`)
	ctl.run(0, "complete", "3", "--reject=no stock").prints(`Status +rejected`, `Reason +no stock`)
	ctl.run(0, "cancel", "4", "--force")
	ctl.run(8, "complete", "4", "--receipt=shipped").warns("stays cancelled")
}

func TestOrderctlSettlesByHandWhatALateAnswerMayNot(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--callback-timeout=1h", "--max-attempts=1").Addr}
	workOf := func(order string) string { return ctl.run(0, "get", order, "--json").column("workId") }

	ctl.run(4, "order", "1", "--account=unlucky", "--item=tea:1", "--wait")
	ctl.run(0, "amend", "1", "--force", "--item=piano:1")
	ctl.run(0, "get", "1").prints(`^Work id +` + workOf("1") + `$`)
	ctl.run(8, "complete", "1", "--receipt=shipped").warns("give --amend-count 1 --work-id " + workOf("1"))
	ctl.run(0, "complete", "1", "--receipt=shipped", "--amend-count=1", "--work-id", workOf("1")).prints(`Status +confirmed`)

	ctl.run(0, "order", "2", "--account=later")
	ctl.await("callback", "get", "2")
	first := workOf("2")
	ctl.run(0, "complete", "2", "--reject=no stock")
	ctl.run(0, "ticket", "retry", ctl.ticketOf("2"), "--force")
	ctl.await("callback", "get", "2")
	ctl.run(8, "heartbeat", "2", "--work-id", first)
	ctl.run(8, "complete", "2", "--receipt=shipped", "--work-id", first)
	ctl.run(8, "complete", "2", "--reject=no stock").warns("--work-id " + workOf("2"))
	ctl.run(0, "heartbeat", "2", "--work-id", workOf("2"))
	ctl.run(0, "complete", "2", "--reject=no stock", "--work-id", workOf("2")).prints(`Status +rejected`)
}

func TestOrderctlNeedsNoForceForAnOrderThatWasNeverSent(t *testing.T) {
	t.Parallel()
	stopped := httptest.NewServer(nil)
	stopped.Close()
	ctl := operator{t, harness.Start(t, "--fulfill-url", stopped.URL, "--retry-min=1h", "--retry-max=1h").Addr}
	ctl.start("order", "1", "--account=a", "--wait").AwaitLog("retrying at")
	ctl.run(0, "amend", "1", "--metadata=door=2").warns(`\A\z`)
	ctl.run(0, "cancel", "1").prints(`Status +cancelled`).warns(`\A\z`)
}

func TestOrderctlSteersUndeliveredNotifications(t *testing.T) {
	t.Parallel()
	var repaired atomic.Bool
	var delivered atomic.Int32
	storefront := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if repaired.Load() {
			delivered.Add(1)
		} else {
			http.Error(w, "closed", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(storefront.Close)
	ctl := operator{t, harness.Start(t, "--notify-url", storefront.URL, "--retry-min=1h", "--retry-max=1h").Addr}
	ctl.run(0, "notifications").warns("Nothing matches")
	for _, order := range [][2]string{{"01", "a"}, {"#2", "b"}, {"#3", "c"}} {
		ctl.run(0, "order", order[0], "--account", order[1], "--wait")
	}
	// The reopening and the second confirmation line up behind the first notification.
	ctl.run(0, "ticket", "retry", ctl.ticketOf("1"), "--resend")
	ctl.await(`( 1 +a +queued .*an earlier call.*\n\w+ ){2} #3 +c +retrying .*503.*\n.* #2 +b +retrying .*\n.* 1 +a +retrying `, "notifications")
	ctl.run(0, "notifications", "--limit=1", "--json").warns("--limit 0").lists("key", "1")
	ctl.run(0, "notifications", "list", "--account=b", "--json").lists("key", "#2")

	repaired.Store(true)
	ctl.run(0, "notifications", "cancel", "--order=001").prints("3 matched, 3 cancelled")
	ctl.run(0, "notifications", "retry", "--order=#2").prints("1 matched, 1 retried")
	ctl.await("#2", "ticket", "list", "--method=Deliver", "--state=succeeded")
	ctl.run(0, "notifications", "cancel", "--all", "--json").prints(`^{"matched":1,"cancelled":1,"stopping":0}$`)
	ctl.run(0, "notifications").warns("Nothing matches")
	if got := delivered.Load(); got != 1 {
		t.Errorf("%d notifications were delivered, want only the retried one", got)
	}
}

func TestOrderctlAmendsOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	ctl.run(0, "order", "1", "--account=a", "--item=tea:1", "--start-time=2200-01-01", "--metadata=gift=yes", "--metadata=a.b=c",
		`--payload={"shipTo":{"street":"Old Road","city":"Bonn"},"note":"ring","tags":[1]}`)
	ctl.run(0, "amend", "1", "--set=payload.shipTo.street=New Road, 2=b", "--set=payload.shipTo.zip=53111", "--set=payload.floor:=3",
		"--set=metadata.door=4", "--clear=payload.note,metadata.a.b", "--reason=moved").
		prints(`Payload +{"floor":3,"shipTo":{"city":"Bonn","street":"New Road, 2=b","zip":"53111"},"tags":\[1\]}`,
			`Item +1 × tea at 0\nMetadata +door=4\nMetadata +gift=yes\nPayload`, `Waiting for +its start time`)
	ctl.run(0, "audit", "1", "--json").
		lists("note", "changed metadata.a.b, metadata.door, payload.floor, payload.note, payload.shipTo.street, payload.shipTo.zip: moved")
	ctl.run(2, "amend", "1", "--set=payload.tags.0=x").warns(`"tags", which is not an object`)
}

func TestOrderctlOrderFailsIfNothingWillBeSent(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1").Addr}
	for account, exit := range map[string]int{"a": 0, "broke": 3, "unlucky": 4} {
		order := []string{"order", account, "--account", account}
		ctl.run(0, order...) // However soon the backend answers.
		ctl.run(exit, "find", account)
		ctl.run(exit, order...)
		ctl.run(exit, append(order, "--json")...).lists("orderNumber", account)
	}
	ctl.run(4, "order", "late", "--account=a", "--expire-time=2020-01-01").prints("Nothing is queued").warns("cancelled: expired")
	ctl.run(0, "order", "refunded", "--account=a", "--start-time=2200-01-01")
	ctl.run(0, "cancel", "refunded")
	ctl.run(4, "order", "refunded", "--account=a", "--start-time=2200-01-01").warns("was cancelled")
}
