package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlSteersStepsAndBackends(t *testing.T) {
	t.Parallel()
	// The warehouse answers later, and no undoing works.
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event struct{ Type string }
		_ = json.NewDecoder(r.Body).Decode(&event)
		switch {
		case event.Type == "order.undo":
			http.Error(w, "refunds are down", http.StatusInternalServerError)
		case r.URL.Path == "/warehouse":
			w.WriteHeader(http.StatusAccepted)
		default:
			fmt.Fprint(w, "ch_1")
		}
	}))
	t.Cleanup(shop.Close)
	ctl := operator{t, harness.Start(t, "--retry-min=1h", "--retry-max=1h", "--backends", namedFile(t, "backends.yml", fmt.Sprintf(`
backends:
  payments:  {url: "%[1]s/payments"}
  warehouse: {url: "%[1]s/warehouse", callback_timeout: 1h}
steps:
  - {name: charge, backend: payments, undo: send}
  - {name: ship, backend: warehouse, undo: send}
`, shop.URL))).Addr}

	ctl.run(2, "limit", "--backend=payment", "--running=1").warns("not a backend that this server knows")
	ctl.run(0, "limit", "--backend=payments", "--rate=50/s").warns(`\A\z`).showsLimits(`orders at backend "payments"|50/s|-|-|-`)
	ctl.run(0, "pool", "pause", "--backend=warehouse")
	ctl.run(0, "order", "1", "--account=a")
	ctl.await(`^1 .* ship: waiting for the end of a pause$`, "list", "--backend=warehouse")
	ctl.run(0, "list", "--backend=payments").warns("Nothing matches")
	ctl.await(`^warehouse +1 +0 +0 +0 +0 +\d.* paused$`, "pool")
	ctl.run(0, "pool", "resume").warns("pool resume --backend=warehouse$")
	ctl.run(0, "pool", "resume", "--backend=warehouse")
	ctl.await("callback", "get", "1").prints(`^Step +ship$`, `^charge +payments +done .* receipt: +ch_1$`)
	ctl.run(0, "ticket", "retry", ctl.ticketOf("1"), "--resend")
	ctl.await(`^3 \(ship\) +awaiting callback`, "ticket", "get", ctl.ticketOf("1"))

	ctl.run(0, "cancel", "1").prints(`^Step +undoing ship$`).warns("its steps are being undone")
	ctl.await("refunds are down", "get", "1")
	ctl.run(0, "complete", "1", "--receipt=recalled").warns("undoing ship, at backend warehouse")
	ctl.run(8, "complete", "1", "--receipt=recalled").warns("for undoing charge too, add --work-id")
	for range 2 {
		ctl.run(0, "complete", "1", "--receipt=refund 7").prints(`^Status +cancelled$`, `undone: +refund 7$`)
	}
	if trail := ctl.run(0, "audit", "1").stdout; strings.Contains(trail, "after the cancel") {
		t.Errorf("the repeat was taken for a late answer:\n%s", trail)
	}
}
