package service_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/internal/text"
)

func (s *shop) route(steps ...active.Step) {
	routes := active.Routes{Steps: steps, Backends: map[string]active.Backend{active.DefaultBackend: {}}}
	for _, step := range steps {
		routes.Backends[step.Backend] = active.Backend{}
	}
	s.check(s.runtime.Route(ordersv1.OrderService_Order_FullMethodName, routes))
}

// work waits for the next call of the backend, and checks what it is shown.
func (s *shop) work(method string, id int64, want string) *question {
	s.t.Helper()
	q := s.expect(method, id)
	wantSteps(s.t, q.order, want)
	return q
}

// wantSteps compares an order with a text such as "at reserve: payments DONE paid, stock STARTED, PENDING".
func wantSteps(t *testing.T, order *ordersv1.OrderDetails, want string) {
	t.Helper()
	var steps []string
	for _, step := range order.GetSteps() {
		state := strings.TrimPrefix(step.GetState().String(), "STEP_STATE_")
		steps = append(steps, strings.Join(strings.Fields(fmt.Sprintln(step.GetBackend(), state, step.GetReceipt(), step.GetReason(), step.GetUndoReceipt())), " "))
		if state != "PENDING" && step.GetUpdateTime() == nil {
			t.Errorf("the step %s has no time", step.GetName())
		}
	}
	got := strings.Join(steps, ", ")
	if order.GetStep() != "" {
		got = map[bool]string{false: "at ", true: "undoing "}[order.GetUndoing()] + order.GetStep() + ": " + got
	}
	wantEqual(t, "steps", got, want)
}

func (s *shop) callBack(id int64, work, receipt string) error {
	_, err := s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{OrderId: id, WorkId: work, Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: receipt}})
	return err
}

func (s *shop) wantEvents(want string) {
	s.t.Helper()
	_, err := s.ListOrderEvents(s.ctx, &ordersv1.ListOrderEventsRequest{Cursor: "now"})
	s.check(err)
	feed, err := s.ListOrderEvents(s.ctx, &ordersv1.ListOrderEventsRequest{})
	s.check(err)
	var events []string
	for _, event := range feed.GetEvents() {
		events = append(events, strings.TrimSpace(strings.TrimPrefix(event.GetStatus().String(), "STATUS_")+" "+event.GetReason()))
	}
	wantEqual(s.t, "events", strings.Join(events, ", "), want)
}

func refusal(reason string) error { return status.Error(codes.FailedPrecondition, reason) }

func TestAnOrderOfThreeSteps(t *testing.T) {
	t.Parallel()
	for kind, store := range map[string]func(testing.TB) string{
		"sqlite": func(t testing.TB) string { return filepath.Join(t.TempDir(), "orders.db") }, "postgres": testenv.Postgres,
	} {
		t.Run(kind, func(t *testing.T) {
			s := openShopOn(t, store(t), nil)
			s.route(
				active.Step{Name: "charge", Backend: "payments", Undo: active.UndoSend},
				active.Step{Name: "reserve", Backend: "stock", Undo: active.UndoSend},
				active.Step{Name: "ship", Backend: "warehouse"},
			)
			ticket := s.place(plainOrder(1))
			charge := rejectAtTheLastStep(s, ticket)
			_, err := s.tickets.RetryTicket(s.ctx, &activev1.RetryTicketRequest{Id: ticket, Force: true})
			s.check(err)
			cancelTooLate(s, ticket, charge)
			s.wantEvents("REJECTED sold-out, ACCEPTED, ACCEPTED packed, CONFIRMED")

			erased, err := s.EraseOrder(s.ctx, &ordersv1.EraseOrderRequest{OrderId: 1})
			s.check(err)
			wantSteps(t, erased, "payments DONE, stock DONE, warehouse DONE")
		})
	}
}

// rejectAtTheLastStep returns the work id of the charge.
func rejectAtTheLastStep(s *shop, ticket string) string {
	t := s.t
	charge := s.work("Fulfill", 1, "at charge: payments STARTED, PENDING, PENDING")
	charge.answer("paid", nil)
	reserve := s.work("Fulfill", 1, "at reserve: payments DONE paid, stock STARTED, PENDING")
	reserve.answer("", active.ErrDeferred)
	wantError(t, s.callBack(1, "", "held"), codes.InvalidArgument, "work_id")
	s.check(s.callBack(1, charge.order.GetWorkId(), "paid")) // A repeat settles nothing else.
	s.check(s.callBack(1, reserve.order.GetWorkId(), "held"))
	s.work("Fulfill", 1, "at ship: payments DONE paid, stock DONE held, warehouse STARTED").answer("", refusal("sold-out"))

	release := s.work("Undo", 1, "undoing reserve: payments DONE paid, stock UNDOING held, warehouse REJECTED sold-out")
	wantEqual(t, "the work that is undone", release.order.GetUndoesWorkId(), reserve.order.GetWorkId())
	release.answer("", refusal("locked"))
	stuck := s.await(1, ordersv1.Status_STATUS_ACCEPTED)
	wantSteps(t, stuck, "undoing reserve: payments DONE paid, stock UNDOING held locked, warehouse REJECTED sold-out")

	amend := func(order *ordersv1.OrderRequest, field string) error {
		order.OrderId = 1
		_, err := s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: order, Force: true, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{field}}})
		return err
	}
	items := &ordersv1.OrderRequest{Items: []*ordersv1.Item{{Sku: "tea", Quantity: 1}}}
	wantError(t, amend(items, "items"), codes.FailedPrecondition, "ALREADY_STARTED")
	wantError(t, amend(&ordersv1.OrderRequest{Currency: "EUR"}, "currency"), codes.FailedPrecondition, "ALREADY_STARTED")
	s.check(amend(&ordersv1.OrderRequest{Metadata: map[string]string{"gift": "yes"}}, "metadata"))

	s.check(s.callBack(1, stuck.GetWorkId(), "by-hand"))
	s.expect("Undo", 1).answer("refunded", nil)
	wantSteps(t, s.await(1, ordersv1.Status_STATUS_REJECTED), "payments UNDONE paid refunded, stock UNDONE held by-hand, warehouse REJECTED sold-out")
	s.check(amend(items, "items"))

	stored, err := s.tickets.GetTicket(s.ctx, &activev1.GetTicketRequest{Id: ticket})
	s.check(err)
	var attempts []string
	for _, attempt := range stored.GetAttempts() {
		attempts = append(attempts, map[bool]string{true: "-"}[attempt.GetUndo()]+attempt.GetStep())
	}
	wantEqual(t, "attempts", strings.Join(attempts, " "), "charge reserve ship -reserve -charge")
	return charge.order.GetWorkId()
}

func cancelTooLate(s *shop, ticket, oldCharge string) {
	t := s.t
	charge := s.work("Fulfill", 1, "at charge: payments STARTED, PENDING, PENDING")
	wantError(t, s.callBack(1, oldCharge, "paid"), codes.FailedPrecondition, "OTHER_WORK")
	charge.answer("paid", nil)
	reserve := s.expect("Fulfill", 1)
	cancelled, err := s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 1})
	s.check(err)
	wantSteps(t, cancelled, "undoing reserve: payments DONE paid, stock STARTED, PENDING")
	reserve.answer("held", nil)
	s.expect("Undo", 1).answer("", refusal("packed"))

	ship := s.work("Fulfill", 1, "at ship: payments DONE paid, stock DONE held, warehouse STARTED")
	_, err = s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 1})
	wantError(t, err, codes.FailedPrecondition, "ALREADY_STARTED")
	wantEqual(t, "the refusal", status.Convert(err).Message(), "the order has been sent a step that cannot be undone, so it is too late to cancel it")
	ship.answer("parcel", nil)
	wantEqual(t, "the receipt", s.await(1, ordersv1.Status_STATUS_CONFIRMED).GetReceipt(), "parcel")
	_, err = s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 1})
	wantEqual(t, "the refusal", status.Convert(err).Message(), "the order has its answer already, so it is too late to cancel it")

	trail, err := s.audit.ListAuditEntries(s.ctx, &activev1.ListAuditEntriesRequest{TicketId: ticket})
	s.check(err)
	wantEqual(t, "the last audit entry", trail.GetEntries()[0].GetActor()+" "+trail.GetEntries()[0].GetNote(), "stock refused to undo reserve: packed")
}

func TestTheLargestOrderWithStepsCanBeReadAndLookedUp(t *testing.T) {
	s := openShop(t, nil)
	var steps []active.Step
	for i := range active.MaxSteps {
		steps = append(steps, active.Step{Name: fmt.Sprint(i), Backend: "one", Undo: active.UndoSend})
	}
	s.route(steps...)
	s.place(plainOrder(1))
	long := strings.Repeat("x", 2*text.MaxReply)
	for range active.MaxSteps - 1 {
		s.expect("Fulfill", 1).answer(long, nil)
	}
	last := s.expect("Fulfill", 1)
	_, err := s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 1})
	s.check(err)
	last.answer(long, nil)
	for range active.MaxSteps {
		s.expect("Undo", 1).answer(long, nil)
	}
	found, code := s.resolve(s.find(1))
	wantEqual(t, "the lookup", code, codes.OK)
	wantEqual(t, "the first step's undo receipt", len(found.GetSteps()[0].GetUndoReceipt()), text.MaxReply)
}
