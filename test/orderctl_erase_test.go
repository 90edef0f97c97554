package test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlErasesAnAccount(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	ctl.run(0, "order", "1", "--account=ada", "--wait")
	ctl.run(0, "order", "#2", "--account=ada", "--wait")
	ctl.run(0, "order", "3", "--account=ada", "--start-time=1d")
	ctl.run(0, "order", "4", "--account=bo", "--wait")

	ctl.run(0, "erase", "--account=ada", "--dry-run").prints(`^#2 +ada.*\n1 +ada.*\n2 would be erased, 1 still unfinished\.$`)
	ctl.run(5, "erase", "4", "5", "--dry-run", "--json").prints(`\A{"erased":1,"unfinished":0,"notFound":1,"dryRun":true}$`)
	ctl.run(0, "export").lists("account", "bo ada ada ada")

	ctl.run(8, "erase", "--account=ada").prints(`^2 erased, 1 still unfinished\.$`).warns("Order 3 is unfinished")
	ctl.run(0, "list").prints(`^4 +bo .*\n3 +ada .*\n#2 +\(erased\) +confirmed.*\n1 +\(erased\) `)
	ctl.run(0, "get", "1").prints(`^Erased +yes`)
	ctl.run(0, "cancel", "3")
	ctl.run(0, "erase", "--account=ada").prints("1 erased, 0 still")
	ctl.run(5, "erase", "--account=ada").warns("the account has no orders")
	ctl.run(5, "erase", "--account=ada", "--dry-run")
	ctl.run(5, "erase", "5", "1", "4").prints("2 erased").warns("no order 5")
	ctl.run(0, "get", "4").prints(`^Erased`)
}

func TestOrderctlEraseLeavesTheAccountInNoLimit(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		ctl := operator{t, harness.Start(t, "--store", store, "--no-backend", "--notify-url", answering(t, http.StatusOK)).Addr}
		const ada = "--account=ada@example.com"
		ctl.run(0, "order", "1", ada, "--wait")
		ctl.run(0, "limit", ada, "--notifications", "--running=1")
		ctl.run(0, "limit", ada, "--notifications", "--lift") // Only the audit trail remembers this one.
		ctl.run(0, "pool", "pause", ada)
		ctl.run(0, "order", "2", ada)
		ctl.run(0, "limit", "--account=bo", "--running=1")

		// The pause must go on holding the unfinished order.
		ctl.run(8, "erase", ada)
		ctl.run(0, "get", "2").prints(`Waiting for +the end of a pause`)
		ctl.run(0, "cancel", "2")
		ctl.run(0, "erase", ada, "--dry-run").warns("limits and pauses")
		ctl.run(0, "limit").prints("ada@example.com")
		ctl.run(0, "erase", ada).prints("1 erased").warns("limits and pauses")
		ctl.run(0, "limit").showsLimits(`orders of account "bo"|-|1|-|-`)
		for _, args := range [][]string{{"pool", "--json"}, {"audit", "--limit=0", "--json"}} {
			if shown := ctl.run(0, args...).prints(`bo\\?"`).stdout; strings.Contains(shown, "ada@") {
				t.Errorf("orderctl %s still names the account:\n%s", args[0], shown)
			}
		}

		// An account with a limit is known, even without orders.
		ctl.run(0, "erase", "--account=bo").prints("0 erased")
		ctl.run(0, "limit").prints("No limits")
	})
}

func TestOrderctlNeverRevivesAnErasedOrder(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1").Addr}
	const orders = `{"orderId":1,"account":"unlucky","currency":"EUR","items":[{"sku":"a","quantity":1,"unitPrice":5}]}
{"orderId":2,"account":"bo"}
`
	ctl.run(0, "import", importFile(t, orders))
	ctl.run(4, "find", "1")
	ctl.run(0, "erase", "1")

	ctl.run(0, "retry", "--failed").prints("0 matched")
	for _, args := range [][]string{
		{"order", "1", "--account=unlucky"},
		{"amend", "1", "--force", "--currency=USD"},
		{"complete", "1", "--receipt=paid"},
		{"ticket", "retry", ctl.ticketOf("1"), "--force"},
	} {
		ctl.run(8, args...).warns("An erased order keeps its number")
	}
	ctl.run(4, "ticket", "watch", ctl.ticketOf("1")).warns(`have been erased\n\z`)

	ctl.run(0, "import", importFile(t, orders)).prints(`^1 accepted, 0 bad, 1 skipped as erased\.$`).warns("^line 1: order 1 has been erased")
	ctl.run(2, "import", importFile(t, strings.Replace(orders, ":5}", ":6}", 1))).prints(`1 accepted, 1 bad\.`).warns("^line 1: .*another total")
	ctl.run(0, "find", "2")
	another := operator{t, harness.Start(t).Addr}
	another.run(0, "import", "--account=a", "--json", importFile(t, ctl.run(0, "export").stdout)).prints(`"accepted":0,"bad":0,"skipped":1,"erased":1`)
	another.exportsExactly("")
}

func TestOrderctlListsTheAuditTrail(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1").Addr}
	ctl.run(4, "order", "EU-1", "--account=unlucky", "--wait")
	ctl.run(3, "order", "2", "--account=broke", "--wait")
	ctl.run(0, "pool", "pause")
	ctl.run(0, "amend", "EU-1", "--force", "--metadata=k=v", "--reason=moved house")
	ctl.run(0, "retry", "--failed", "--reason=backend is back")
	ctl.run(0, "ticket", "retry", ctl.ticketOf("2"), "--force", "--reason=new card")

	ctl.run(0, "audit").prints(`\ATIME.*\n.*RetryTicket +2 .*new card\n.*RetryTicket +EU-1 .*backend is back\n.*AmendOrder +EU-1 .*moved house\n.*Pause.*\n\z`)
	ctl.run(0, "audit", "EU-1", "--json").lists("note", "backend is back changed metadata.k: moved house")
	ctl.run(0, "audit", "--ticket", ctl.ticketOf("2"), "--json").lists("key", "2")
	ctl.run(0, "audit", "--limit=1").warns("the newest 1")
	ctl.run(5, "audit", "3")
}

func TestSupportFindsAndErasesACustomer(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		server := harness.Start(t, "--store", store, newMoodyBackend(t).flag, "--callback-timeout=1h", "--retry-min=1h", "--retry-max=1h",
			"--notify-url", answering(t, http.StatusServiceUnavailable))
		ctl := operator{t, server.Addr}
		const customer = "--customer=ΟΔΥΣΣΕΥΣ.zanzibar@example.com"
		ctl.run(0, "order", "1", "--account=bigco", "--customer=Οδυσσευς.Zanzibar@Example.com", "--wait")
		ctl.run(0, "order", "2", "--account=bigco", "--customer=bo", "--start-time=2200-01-01")
		ctl.run(0, "order", "3", "--account=later", customer)
		ctl.run(0, "order", "4", "--account=unlucky", "--customer=bo")
		ctl.run(0, "limit", "--account=bigco", "--running=1")
		ctl.run(0, "find", "1")
		ctl.run(0, "amend", "2", customer)
		ctl.await(`\AORDER.*\n3 .*\n\z`, "list", "--waiting-for=callback")
		ctl.await(`\AORDER.*\n4 .*\n\z`, "list", "--waiting-for=retry", "--status=accepted")
		for want, filters := range map[string][]string{
			"3 2 1": {customer}, "2 1": {customer, "--account=bigco"}, "4": {"--customer=BO"}, "2": {"--waiting-for=start-time"},
			"4 3 2": {"--backend=default"}, "3 2": {customer, "--backend=default"}, "": {"--waiting-for=callback", "--status=accepted"},
		} {
			ctl.run(0, append([]string{"list", "--json"}, filters...)...).lists("orderNumber", want)
		}

		ctl.run(2, "erase", customer, "--reason=asked by <οδυσσευς.zanzibar@example.com>").prints(`^0 erased`).warns("reason must not name")
		ctl.run(8, "erase", customer, "--reason=request 7").prints(`^1 erased, 2 still unfinished\.$`)
		ctl.run(0, "cancel", "2", "3", "--force", "--reason=Zanzibar asked")
		ctl.run(0, "erase", customer, "--account=later").prints("^1 erased")
		ctl.run(0, "erase", "--account=bigco").prints("^1 erased").warns("The account stays")
		ctl.run(5, "erase", customer).warns("the customer has no orders")
		ctl.run(0, "list", "--account=bigco").prints(`^2 +bigco \(erased\) .*\n1 +bigco \(erased\) `)
		ctl.run(0, "limit").prints("bigco")
		ctl.run(0, "audit", "1", "--json").lists("note", "request 7")
		if stored := bytes.ToLower(everythingStored(t, store)); bytes.Contains(stored, []byte("zanzibar@")) || !bytes.Contains(stored, []byte("bigco")) {
			t.Error("the store still has the customer, or has lost the account")
		}

		for number, name := range map[string]string{"11": "Sıla", "12": "Sila", "13": "SILA"} {
			ctl.run(0, "order", number, "--account=bigco", "--customer="+name, "--wait")
		}
		ctl.run(0, "erase", "--customer=sıla", "--reason=for bigco; sılah is somebody else").prints("^2 erased").warns("Order 12 is skipped")
		ctl.run(0, "get", "12").prints(`^Customer +Sila$`)
	})
}
