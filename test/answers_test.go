package test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// A warehouse promises to answer every order later, and the test makes its callbacks.
type warehouse struct {
	stubs
	server *harness.Server
	sent   chan webhookEvent
}

func startWarehouse(t *testing.T, store string, flags ...string) warehouse {
	sent := make(chan webhookEvent, 16)
	url := webhookAt(t, func(w http.ResponseWriter, r *http.Request) {
		sent <- eventOf(t, r)
		w.WriteHeader(http.StatusAccepted)
	})
	server := harness.Start(t, append([]string{"--store", store, "--fulfill-url", url, "--callback-timeout=1h", "--retry-min=1h", "--retry-max=1h"}, flags...)...)
	return warehouse{stubsOf(t, server.Conn()), server, sent}
}

// nextWork waits for an order to arrive, and returns its work id.
func (w warehouse) nextWork() string {
	w.t.Helper()
	return receiveFrom(w.t, w.sent).Data.WorkID
}

func (s stubs) confirm(id int64, workID, receipt string) error {
	return onlyError(s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{
		OrderId: id, WorkId: workID, Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: receipt},
	}))
}

func (s stubs) reject(id int64, workID, reason string) error {
	return onlyError(s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{
		OrderId: id, WorkId: workID, Answer: &ordersv1.CompleteOrderRequest_Rejection{Rejection: reason},
	}))
}

func (s stubs) reopen(ticket string) {
	s.t.Helper()
	noError(s.t, onlyError(s.RetryTicket(s.ctx, &activev1.RetryTicketRequest{Id: ticket, Force: true})))
}

func (s stubs) stored(id int64) *ordersv1.OrderDetails {
	s.t.Helper()
	order, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderId: id})
	noError(s.t, err)
	return order
}

func wantFailedPrecondition(t *testing.T, err error, reason, advice string) {
	t.Helper()
	if status.Code(err) != codes.FailedPrecondition || fault.ReasonOf(err) != reason || !strings.Contains(err.Error(), advice) {
		t.Errorf("got %v, want the refusal %s with %q", err, reason, advice)
	}
}

func TestARepeatedRejectionDoesNotRejectTheNextTry(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		w := startWarehouse(t, store)
		ticket, rejectedWork := w.order(1), w.nextWork()
		noError(t, w.reject(1, rejectedWork, "sold out"))
		w.reopen(ticket)
		newWork := w.nextWork()
		w.server.Restart()

		wantFailedPrecondition(t, w.reject(1, rejectedWork, "sold out"), "OTHER_WORK", "earlier work")
		wantFailedPrecondition(t, w.reject(1, "", "sold out"), "OTHER_WORK", "give its work_id")
		noError(t, w.confirm(1, newWork, "parcel 7"))
		if got := w.stored(1); got.GetStatus() != ordersv1.Status_STATUS_CONFIRMED || got.GetReceipt() != "parcel 7" {
			t.Errorf("got {%v}, want the real receipt", got)
		}
	})
}

func TestAnOldCallbackDoesNotConfirmAnAmendedOrder(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		w := startWarehouse(t, store, "--callback-timeout=1s")
		w.awaitRetrying(w.order(1))
		piano := &ordersv1.OrderRequest{Account: "hello", OrderId: 1, Items: []*ordersv1.Item{{Sku: "piano", Quantity: 1}}}
		noError(t, onlyError(w.AmendOrder(w.ctx, &ordersv1.AmendOrderRequest{Order: piano, Force: true})))

		for _, work := range []string{"", w.nextWork()} {
			wantFailedPrecondition(t, w.confirm(1, work, "shipped 1 tea"), "AMENDED", "amend_count")
		}
		noError(t, onlyError(w.CompleteOrder(w.ctx, &ordersv1.CompleteOrderRequest{
			OrderId: 1, AmendCount: new(int32(1)), Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: "shipped 1 piano"},
		})))
	})
}

func TestAnAnswerAfterACancelIsAuditedOnceUntilTheOrderIsErased(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		w := startWarehouse(t, store)
		w.order(1)
		w.awaitWait("1", activev1.Wait_WAIT_CALLBACK)
		work := w.nextWork()
		noError(t, onlyError(w.CancelOrder(w.ctx, &ordersv1.CancelOrderRequest{OrderId: 1, Force: true})))
		for range 3 {
			wantFailedPrecondition(t, w.confirm(1, work, marker), "CANCELLED", "before this answer")
		}
		if got := w.auditedAnswers(); len(got) != 1 || !strings.Contains(got[0], marker) {
			t.Fatalf("the audit trail has the answers %q, want the receipt once", got)
		}

		noError(t, onlyError(w.EraseOrder(w.ctx, &ordersv1.EraseOrderRequest{OrderId: 1})))
		wantFailedPrecondition(t, w.confirm(1, work, marker), "ORDER_ERASED", "erased")
		if got := w.auditedAnswers(); !slices.Equal(got, []string{""}) {
			t.Errorf("after the erasure the audit trail has the answers %q, want one without its note", got)
		}
		wantMarker(t, "a dump or a backup", everythingStored(t, store), false)
		wantMarker(t, "the log", []byte(w.server.Log()), false)
	})
}

func (w warehouse) auditedAnswers() (notes []string) {
	w.t.Helper()
	trail, err := activev1.NewAuditServiceClient(w.server.Conn()).ListAuditEntries(w.ctx, nil)
	noError(w.t, err)
	for _, entry := range trail.GetEntries() {
		if entry.GetAction() == ordersv1.OrderService_CompleteOrder_FullMethodName {
			notes = append(notes, entry.GetNote())
		}
	}
	return notes
}

func TestEventsAndNotificationsKeepTheReasonOfTheirMoment(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		notified := make(chan webhookEvent) // Until it is read, the first notification holds up the others.
		w := startWarehouse(t, store, "--notify-url", webhookAt(t, func(_ http.ResponseWriter, r *http.Request) {
			select {
			case notified <- eventOf(t, r):
			case <-r.Context().Done():
			}
		}))
		ticket := w.order(1)
		for _, reason := range []string{"sold out", "card declined"} {
			noError(t, w.reject(1, w.nextWork(), reason))
			w.reopen(ticket)
		}
		noError(t, w.confirm(1, w.nextWork(), "parcel 7"))

		var cursor string
		for _, want := range [][2]string{
			{"order.rejected", "sold out"}, {"order.reopened", "sold out"},
			{"order.rejected", "card declined"}, {"order.reopened", "card declined"}, {"order.confirmed", ""},
		} {
			if got := receiveFrom(t, notified); got.Reason == nil {
				t.Errorf("the notification %s has no reason", got.Type)
			} else if [2]string{got.Type, *got.Reason} != want {
				t.Errorf("got the notification %s with the reason %q, want %q", got.Type, *got.Reason, want)
			}
			page, err := w.ListOrderEvents(w.ctx, &ordersv1.ListOrderEventsRequest{Cursor: cursor, PageSize: 1})
			noError(t, err)
			event := page.GetEvents()[0]
			if cursor = event.GetCursor(); event.GetReason() != want[1] {
				t.Errorf("the feed's %s has the reason %q, want %q", want[0], event.GetReason(), want[1])
			}
		}
	})
}

func TestARejectionsReasonIsLoggedOnlyForDebugging(t *testing.T) {
	url := webhookAt(t, replying(http.StatusUnprocessableEntity, marker, "Orderd-Verdict", "rejected"))
	for level, logged := range map[string]bool{"info": false, "debug": true} {
		server := harness.Start(t, "--fulfill-url", url, "--log-level", level)
		stubsOf(t, server.Conn()).order(1)
		server.AwaitLog("call rejected")
		server.Stop()
		wantMarker(t, "the log at level "+level, []byte(server.Log()), logged)
	}
}

func TestAnOrderNeedsNoForceUntilAnAttemptIsSent(t *testing.T) {
	refusing := "--fulfill-url=http://" + testenv.ReservePort(t).String()
	failing := "--fulfill-url=" + webhookAt(t, replying(http.StatusInternalServerError, ""))
	for name, test := range map[string]struct {
		firstBackend string
		change       codes.Code
		expired      ordersv1.Status
	}{
		"never sent": {refusing, codes.OK, ordersv1.Status_STATUS_CANCELLED},
		"sent once":  {failing, codes.FailedPrecondition, ordersv1.Status_STATUS_FAILED},
	} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, store string) {
				server := harness.Start(t, "--store", store, test.firstBackend, "--retry-min=1h", "--retry-max=1h")
				s := stubsOf(t, server.Conn())
				tickets := []string{s.order(1), s.order(2)}
				for _, ticket := range tickets {
					s.awaitRetrying(ticket)
				}
				server.Restart(refusing)
				for i, ticket := range tickets {
					s.reopen(ticket)
					s.poll("the second attempt has failed", func() bool {
						order := s.stored(int64(i + 1))
						return order.GetAttemptCount() == 2 && order.GetStatus() == ordersv1.Status_STATUS_ACCEPTED
					})
				}

				if _, err := s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 1}); status.Code(err) != test.change {
					t.Errorf("a cancel got %v, want %v", err, test.change)
				}
				amendment := &ordersv1.AmendOrderRequest{Order: &ordersv1.OrderRequest{Account: "hello", OrderId: 2, Items: []*ordersv1.Item{{Sku: "tea", Quantity: 1}}}}
				if _, err := s.AmendOrder(s.ctx, amendment); status.Code(err) != test.change {
					t.Errorf("an amendment got %v, want %v", err, test.change)
				}
				amendment.Force, amendment.Order.ExpireTime = true, timestamppb.New(time.Now().Add(time.Second))
				noError(t, onlyError(s.AmendOrder(s.ctx, amendment)))
				noError(t, onlyError(s.GetTicket(s.ctx, &activev1.GetTicketRequest{Id: tickets[1], Wait: durationpb.New(time.Minute)})))
				if got := s.stored(2); got.GetStatus() != test.expired {
					t.Errorf("the expired order is {%v}, want %v", got, test.expired)
				}
			})
		})
	}
}

func TestAWorkIDOutlastsARestoreAndACopy(t *testing.T) {
	origin := startWarehouse(t, newSQLitePath(t))
	snapshot := newSQLitePath(t)
	mustRun(t, "backup", "--store", origin.server.Store, snapshot)
	origin.order(1)
	want := origin.nextWork()
	origin.server.Stop()

	onEachStore(t, func(t *testing.T, there string) {
		back := newSQLitePath(t)
		mustRun(t, "copy", "--from", snapshot, "--to", there)
		mustRun(t, "copy", "--from", there, "--to", back)
		for _, store := range []string{there, back} {
			if got := workAt(t, store); got == "" || got != want {
				t.Errorf("in a copy the order has the work id %q, want %q", got, want)
			}
		}
	})
	if got := workAt(t, snapshot); got == "" || got != want {
		t.Errorf("after a restore the order has the work id %q, want %q", got, want)
	}
}

func TestTwoStoresShareNoWorkID(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		other := newSQLitePath(t)
		if strings.Contains(store, "://") {
			other = testenv.Postgres(t)
		}
		if got := workAt(t, store); got == workAt(t, other) {
			t.Errorf("two new stores give an order the work id %q", got)
		}
	})
}

// workAt places the order 1 in a store, and returns the work id that its backend gets.
func workAt(t *testing.T, store string) string {
	w := startWarehouse(t, store)
	defer w.server.Stop()
	w.resume()
	w.order(1)
	return w.nextWork()
}
