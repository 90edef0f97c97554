package test

import (
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlFromOrderToReceipt(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag).Addr}
	ctl.run(0, "--version").prints(`^orderctl \S+`)
	ctl.run(0, "list").warns("Nothing matches")

	order := []string{"order", "1234", "--account=hello", "--item=book:2:1299", "--item=a,b:1", "--currency=eur", "--metadata=note=x;y=z"}
	ctl.run(0, order...).prints("Order 1234 is accepted", "Items: 2. Total: 2598 EUR")
	ticket := ctl.ticketOf("1234")
	ctl.run(0, append(order, "--json")...).lists("ticketId", ticket)
	ctl.run(0, "find", "1234").prints(`Status +confirmed`, `2 × book at 1299`, `1 × a,b at 0`, `2598 EUR`, `note=x;y=z`, `Receipt +paid`)
	ctl.run(0, "find", "1234", "--json").lists("status", "STATUS_CONFIRMED")
	ctl.run(0, "ticket", "get", ticket).prints(`State +succeeded`, `Result +paid`, `^1 +succeeded`)

	ctl.run(8, "ticket", "cancel", ticket).warns("nothing changed: the ticket had already succeeded")

	lookup := strings.TrimSpace(ctl.run(0, "find", "1234", "--no-wait").stdout)
	ctl.run(0, "ticket", "watch", lookup).prints(`attempt 1 succeeded on worker \d+`, `Status +confirmed`)
	ctl.run(0, "ticket", "watch", lookup, "--json").lists("state", "STATE_SUCCEEDED")
	ctl.run(0, "ticket", "list", "--method=Order", "--key=1234", "--state=Succeeded", "--json").lists("id", ticket)
	ctl.run(0, "ticket", "list").prints(lookup + ` +FindOrderDetails +1234`)

	ctl.run(3, "order", "2", "--account=broke", "--wait")
	ctl.run(0, "list").prints(`^ORDER +ACCOUNT.*\n2 +broke +rejected .*card declined.*\n1234 +hello +confirmed +2598 EUR`)
	ctl.run(0, "list", "--json", "--limit=1").warns("--limit 0").lists("orderId", "2")
	ctl.run(0, "list", "--json", "--status=CONFIRMED").lists("orderId", "1234")
	ctl.run(0, "list", "--json", "--account=broke", "--since=1h").lists("orderId", "2")
	ctl.run(0, "list", "--json", "--since=2200-01-01").lists("orderId", "")
}

func TestOrderctlExitCodes(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1", "--queue-limit=2")
	ctl := operator{t, server.Addr}

	ctl.run(2, "order", "1", "--account=a", "--item=book:0").warns("quantity")
	ctl.run(3, "order", "1", "--account=broke", "--wait").warns("order 1 was rejected: card declined")
	ctl.run(3, "find", "1").prints(`Status +rejected`)
	ctl.run(3, "ticket", "watch", ctl.ticketOf("1"))
	ctl.run(4, "order", "2", "--account=unlucky", "--wait").warns("orderctl ticket retry " + ctl.ticketOf("2"))
	ctl.run(4, "ticket", "watch", ctl.ticketOf("2"))
	ctl.run(5, "get", "404").warns(`^Check the id and --server\.$`)
	ctl.run(5, "find", "404")
	ctl.run(5, "ticket", "watch", ctl.run(0, "find", "404", "--no-wait", "--json").column("id"))
	ctl.run(5, "ticket", "watch", strings.Repeat("a", 32))
	ctl.run(5, "ticket", "retry", "2").warns("number is not its ticket")
	ctl.run(8, "order", "1", "--account=other").warns("another id")
	ctl.run(8, "cancel", "1").warns("^Order 1 has ended as rejected")
	ctl.run(8, "ticket", "cancel", ctl.ticketOf("2")).warns("already failed")
	ctl.run(3, "order", "1", "--account=broke").prints(`\ANothing is queued`).warns("was rejected: card declined")
	ctl.run(8, "ticket", "retry", ctl.ticketOf("1")).warns("--force")

	ctl.run(0, "pool", "pause").prints(`Pool +paused`)
	ctl.run(0, "order", "3", "--account=a")
	ctl.run(0, "ticket", "retry", ctl.ticketOf("1"), "--force").prints(`State +queued`)
	ctl.run(6, "order", "4", "--account=a", "--patience=0").warns("orderctl pool")
	ctl.run(6, "find", "3", "--timeout=200ms")
	ctl.run(0, "cancel", "3").prints(`Status +cancelled`)
	ctl.run(4, "ticket", "watch", ctl.ticketOf("3")).warns("order 3 was cancelled")

	// The HTTP port is a wrong address that no other test can have taken.
	ctl.run(6, "get", "1", "--server", server.HTTPAddr, "--connect-timeout=200ms").warns("cannot reach "+server.HTTPAddr, "--server")
}

func TestOrderctlWaitsThroughARestart(t *testing.T) {
	t.Parallel()
	backend := newMoodyBackend(t)
	server := harness.Start(t, backend.flag, "--retry-min=10ms")
	ctl := operator{t, server.Addr}
	ctl.run(0, "order", "1", "--account=slow")

	find, impatient := ctl.start("find", "1"), ctl.start("find", "1")
	find.AwaitLog("order: attempt 1 running")
	impatient.AwaitLog("order: attempt 1 running")
	ctl.run(0, "pool").prints(`1 of 64 busy`, `^\d+ +`+ctl.ticketOf("1"))
	impatient.Terminate()
	if code := impatient.Wait(); code != 130 {
		t.Errorf("exit %d after a signal, want 130", code)
	}

	server.Restart()
	find.AwaitLog(`(?s)attempt 1 lost.*attempt 2 running`)
	close(backend.release)
	find.AwaitLog(`Status +confirmed`)
	if code := find.Wait(); code != 0 {
		t.Errorf("exit %d, want 0", code)
	}
}

func TestOrderctlRetryFailed(t *testing.T) {
	t.Parallel()
	backend := newMoodyBackend(t)
	ctl := operator{t, harness.Start(t, backend.flag, "--max-attempts=1").Addr}
	ctl.run(4, "order", "1", "--account=unlucky-a", "--wait")
	ctl.run(4, "order", "2", "--account=unlucky-b", "--wait")
	ctl.run(3, "order", "3", "--account=broke", "--wait")
	ctl.run(0, "pool", "pause")
	ctl.run(0, "order", "4", "--account=unlucky-a")
	ctl.run(0, "order", "5", "--account=unlucky-a")
	ctl.run(0, "cancel", "5")
	// Order 4 is created before this moment, and fails after it.
	outage := ctl.run(0, "get", "5", "--json").column("finishTime")
	ctl.run(0, "pool", "resume").prints(`Pool +running`)
	ctl.run(4, "find", "4")
	backend.repaired.Store(true)

	ctl.run(0, "retry", "--failed", "--dry-run").prints(`^2 +unlucky-b`, "3 would be retried")
	ctl.run(0, "retry", "--failed", "--dry-run", "--json").lists("orderId", "4 2 1")
	ctl.run(0, "retry", "--failed", "--dry-run", "--json", "--since", outage).lists("orderId", "4")
	ctl.run(0, "retry", "--failed", "--account=unlucky-b").prints("1 matched, 1 retried")
	ctl.run(0, "retry", "--failed", "--json").prints(`^{"matched":2,"retried":2,"skipped":0}$`)
	for _, id := range []string{"1", "2", "4"} {
		ctl.run(0, "find", id)
	}
	ctl.run(0, "retry", "--failed", "--waiting").prints("0 matched")
	ctl.run(0, "get", "3").prints(`Status +rejected`, `Attempts +1`)
	ctl.run(0, "get", "5").prints(`Status +cancelled`, `Attempts +0`)
}

func TestOrderctlRetryWaiting(t *testing.T) {
	t.Parallel()
	backend := newMoodyBackend(t)
	ctl := operator{t, harness.Start(t, backend.flag, "--retry-min=1h", "--retry-max=1h").Addr}
	order := ctl.start("order", "1", "--account=unlucky", "--wait")
	order.AwaitLog("retrying at")
	backend.repaired.Store(true)
	ctl.run(0, "retry", "--failed").prints("0 matched")
	ctl.run(0, "retry", "--waiting", "--account=other").prints("0 matched")
	ctl.run(0, "retry", "--waiting", "--since=2200-01-01").prints("0 matched")
	ctl.run(0, "retry", "--waiting", "--since=1h").prints("1 matched, 1 retried")
	if code := order.Wait(); code != 0 {
		t.Errorf("exit %d, want 0", code)
	}
}

func TestOrderctlKeepsControlCodesFromTheTerminal(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag).Addr}
	ctl.run(0, "order", "1", "--account=garbled", "--metadata=note="+controlCodes)
	ticket := ctl.ticketOf("1")
	for _, output := range []ctlOutput{
		ctl.run(3, "find", "1"),
		ctl.run(0, "list"),
		ctl.run(0, "export"),
		ctl.run(0, "ticket", "list"),
		ctl.run(0, "ticket", "get", ticket),
		ctl.run(3, "ticket", "watch", ticket),
		ctl.run(3, "ticket", "watch", ticket, "--json"),
		ctl.run(2, "import", importFile(t, "{\"\u009b\u202egone\":1}")),
	} {
		if all := output.stdout + output.stderr; strings.ContainsAny(all, "\x1b\a\u009b\u202e\x7f\r") || !strings.Contains(all, "gone") {
			t.Errorf("want the text, with its control codes spelt out: %q", all)
		}
	}
	if reason := ctl.run(0, "get", "1", "--json").column("reason"); !strings.Contains(reason, controlCodes) {
		t.Errorf("JSON changed the reason to %q", reason)
	}
}
