package dashboard

import (
	"net/http"
	"testing"
	"time"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestStepsAndAnUndoingThatKeepsFailing(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(c *active.Config, _ *Config) { c.RetryMax = 100 * time.Millisecond })
	check(t, s.runtime.Route(orderMethod, active.Routes{
		Backends: map[string]active.Backend{"payments": {}, "stock": {}, "warehouse": {}},
		Steps: []active.Step{
			{Name: "charge", Backend: "payments", Undo: active.UndoSend},
			{Name: "reserve", Backend: "stock", Undo: active.UndoSend},
			{Name: "ship", Backend: "warehouse"},
		},
	}))
	s.post("/backends/pause?backend=warehouse", "").is(http.StatusOK, "<h1>Partly paused</h1>", "1 backend paused", "Orders at warehouse")
	ticket := s.place(1, "acme", "reject at ship")
	s.eventually("/orders?backend=warehouse", "Step ship · Waiting for a pause to end")
	s.get("/orders/1").is(http.StatusOK, `type="checkbox" name="force"`).
		inOrder(`id="steps"`, "charge", "Done", "reserve", "Done", "ship", "Pending", "Step charge", "payments", "Receipt", "Step reserve", "stock", "Receipt")

	s.post(s.get("/pool").link(`/backends/resume[^"]+`), "").is(http.StatusOK)
	s.eventually("/", "1 order with a step that fails to be undone").is(http.StatusOK, "health bad", ">the ledger is locked (500 Internal Server Error)<", "Undoing charge")
	s.get("/orders/1").is(http.StatusOK, "Confirm: it was undone").lacks(`id="cancel"`)

	s.await(s.place(2, "acme", "reject at charge"), failed)
	s.get("/orders/2").lacks(">Error<", "FAILED_PRECONDITION").inOrder("Attempt 1", ">Rejected<", "declined", `id="finished"`)

	s.shop.mended.Store(true)
	s.await(ticket, failed)
	s.get("/orders/1").is(http.StatusOK, "undid reserve").
		lacks("<dt>Backend</dt>").
		inOrder(`id="steps"`, "Undone", "Undone", "Rejected", "Attempts ", "Undoing charge", "the ledger is locked", "Undoing charge", "undid charge", `id="finished"`)
	s.eventually("/", "<h1>Healthy</h1>")
}

func TestAnOrderThatIsPromisedAndNeverAnsweredLooksTroubled(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(c *active.Config, _ *Config) {
		c.CallbackTimeout, c.MaxAttempts, c.RetryMax = 100*time.Millisecond, 10_000, time.Millisecond
	})
	s.await(s.place(1, "acme", "call back"), func(t *activev1.Ticket) bool { return t.GetAttemptCount() > 2 })
	s.get("/orders/1").is(http.StatusOK, "Backend <bdi>default</bdi> has gone silent on this order")
	s.eventually("/", "1 order left unanswered again and again").is(http.StatusOK, "health bad", "Order 1", ">Stalling<")
	s.eventually("/orders", "Backend default keeps going silent")
	s.get("/orders/1").inOrder("<h1>", ">Stalling<", "</h1>", "Work id", s.stored("1").GetWorkId())
}

func TestAStepThatWasGivenUpOnDoesNotLookInProgress(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(c *active.Config, _ *Config) { c.CallbackTimeout = time.Hour })
	check(t, s.runtime.Route(orderMethod, active.Routes{
		Backends: map[string]active.Backend{"warehouse": {CallbackTimeout: time.Hour}},
		Steps:    []active.Step{{Name: "ship", Backend: "warehouse"}, {Name: "invoice", Backend: "warehouse"}},
	}))
	order := newOrder("1", "acme", "call back")
	order.Customer = "ada@example.com"
	ticket := s.await(s.submit(order), awaiting)
	s.get("/orders").inOrder("acme", ">ada@example.com<")
	s.get("/orders/1").is(http.StatusOK, ">Started<")

	s.post("/orders/1/cancel", "force=true").is(http.StatusOK)
	s.await(ticket, cancelled)
	s.get("/orders/1").is(http.StatusOK, ">Unanswered<", "may have done this step").lacks(">Started<", "Work id")

	s.post("/orders/1/erase", "").is(http.StatusOK)
	s.get("/orders").inOrder("acme", ">erased<").lacks("ada@example.com")
}
