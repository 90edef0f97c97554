package service_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/service"
)

const (
	accepted   = ordersv1.Status_STATUS_ACCEPTED
	processing = ordersv1.Status_STATUS_PROCESSING
	confirmed  = ordersv1.Status_STATUS_CONFIRMED
	rejected   = ordersv1.Status_STATUS_REJECTED
	failed     = ordersv1.Status_STATUS_FAILED
	cancelled  = ordersv1.Status_STATUS_CANCELLED
)

var errDeclined = status.Error(codes.FailedPrecondition, "card declined")

func TestOrderFromAcceptedToConfirmed(t *testing.T) {
	s := openShop(t, nil)
	resume := s.pause()
	request := basket(item(2, 999), item(1, 600))
	request.Currency, request.Metadata = "eur", map[string]string{"note": "a\x00\n<b>"}
	want := &ordersv1.OrderDetails{
		OrderId: 1, Account: "ann", Items: request.GetItems(), Currency: "EUR", Metadata: request.GetMetadata(),
		Total: 2598, Status: accepted, TicketId: s.place(request), CreateTime: s.get(1).GetCreateTime(),
		OrderNumber: "1", WaitingFor: activev1.Wait_WAIT_PAUSE, WorkId: s.get(1).GetWorkId(), Backend: "default",
	}
	wantOrder(t, s.get(1), want)

	resume()
	q := s.expect("Fulfill", 1)
	want.Status, want.AttemptCount, want.WaitingFor = processing, 1, activev1.Wait_WAIT_UNSPECIFIED
	wantOrder(t, q.order, want)
	wantOrder(t, s.get(1), want)

	q.answer("receipt", nil)
	got := s.await(1, confirmed)
	want.Status, want.Receipt, want.FinishTime = confirmed, "receipt", got.GetFinishTime()
	wantOrder(t, got, want)
	wantEqual(t, "it has both times", got.GetCreateTime() != nil && got.GetFinishTime() != nil, true)
}

func TestRejectedOrder(t *testing.T) {
	s := openShop(t, nil)
	s.place(plainOrder(1))
	s.expect("Fulfill", 1).answer("not a receipt", errDeclined)
	order := s.await(1, rejected)
	wantEqual(t, "reason", order.GetReason(), "card declined")
	wantEqual(t, "receipt", order.GetReceipt(), "")
}

func TestFailedOrderCanBeRetried(t *testing.T) {
	s := openShop(t, nil)
	ticket := s.place(plainOrder(1))
	s.expect("Fulfill", 1).answer("", errors.New("down"))
	order := s.await(1, accepted)
	wantEqual(t, "reason while it waits", order.GetReason(), "down")
	wantEqual(t, "it has a retry time", order.GetRetryTime() != nil, true)

	s.retry(ticket)
	s.expect("Fulfill", 1).answer("", errors.New("still down"))
	wantEqual(t, "reason", s.await(1, failed).GetReason(), "still down")

	s.retry(ticket)
	q := s.expect("Fulfill", 1)
	wantEqual(t, "ticket, by which the backend deduplicates", q.order.GetTicketId(), ticket)
	q.answer("", nil)
	order = s.await(1, confirmed)
	wantEqual(t, "reason once confirmed", order.GetReason(), "")
	wantEqual(t, "attempts", order.GetAttemptCount(), 3)
}

func TestOrderIsSafeToRepeat(t *testing.T) {
	s := openShop(t, service.Default{})
	order := basket(item(1, 1))
	order.Metadata = entries(20)
	ticket := s.place(order)
	s.await(1, confirmed)
	order.Currency = "eUr"
	wantEqual(t, "ticket of a repeat", s.place(order), ticket)

	for field, change := range map[string]func(*ordersv1.OrderRequest){
		"account":     func(o *ordersv1.OrderRequest) { o.Account = "bob" },
		"items":       func(o *ordersv1.OrderRequest) { o.Items[0].Quantity++ },
		"currency":    func(o *ordersv1.OrderRequest) { o.Currency = "USD" },
		"metadata":    func(o *ordersv1.OrderRequest) { o.Metadata["0"] = "other" },
		"payload":     func(o *ordersv1.OrderRequest) { o.Payload = s.payload(`{"gift": null}`) },
		"start_time":  func(o *ordersv1.OrderRequest) { o.StartTime = in(time.Hour) },
		"expire_time": func(o *ordersv1.OrderRequest) { o.ExpireTime = in(time.Hour) },
	} {
		different := proto.CloneOf(order)
		change(different)
		_, err := s.Order(s.ctx, different)
		wantError(t, err, codes.AlreadyExists, "CONFLICTING_CALL")
		wantEqual(t, err.Error()+" names "+field, strings.HasSuffix(err.Error(), "it differs in "+field), true)
	}
	wantEqual(t, "attempts", s.get(1).GetAttemptCount(), 1)
}

func TestCancelOrder(t *testing.T) {
	s := openShop(t, nil)
	cancel := func(id int64) (*ordersv1.OrderDetails, error) {
		return s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: id})
	}
	resume := s.pause()
	s.place(plainOrder(1))
	touched := s.place(plainOrder(2))
	for range 2 {
		order, err := cancel(1)
		s.check(err)
		wantEqual(t, "status", order.GetStatus(), cancelled)
		s.place(plainOrder(1)) // which does not bring it back
	}
	resume()

	wantTooLate := func(status ordersv1.Status) {
		t.Helper()
		before := s.await(2, status)
		_, err := cancel(2)
		wantError(t, err, codes.FailedPrecondition, "ALREADY_STARTED")
		wantOrder(t, s.get(2), before)
	}
	q := s.expect("Fulfill", 2)
	wantTooLate(processing)
	q.answer("", errors.New("timed out, and may have charged"))
	wantTooLate(accepted)
	s.retry(touched)
	s.expect("Fulfill", 2).answer("", nil)
	wantTooLate(confirmed)
	wantEqual(t, "attempts of the cancelled order", s.await(1, cancelled).GetAttemptCount(), 0)
}

func TestUnknownOrder(t *testing.T) {
	s := openShop(t, nil)
	_, code := s.resolve(s.find(7))
	wantEqual(t, "lookup", code, codes.NotFound)
	_, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderId: 7})
	wantError(t, err, codes.NotFound, "ORDER_NOT_FOUND")
	_, err = s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 7})
	wantError(t, err, codes.NotFound, "ORDER_NOT_FOUND")
}

func TestLookupWaitsForTheOrderAndAsksTheBackend(t *testing.T) {
	s := openShop(t, nil)
	ticket, lookup := s.place(plainOrder(1)), s.find(1)
	s.expect("Fulfill", 1).answer("", errors.New("down"))
	s.await(1, accepted)
	s.retry(ticket)
	s.expect("Fulfill", 1).answer("receipt", nil)

	q, want := s.expect("Details", 1), s.get(1)
	wantOrder(t, q.order, want)
	q.order.Account = "a backend may change its copy"
	q.answer("shipped", nil)
	found, _ := s.resolve(lookup)
	want.Details = "shipped"
	wantOrder(t, found, want)
	wantEqual(t, "details in GetOrder", s.get(1).GetDetails(), "")

	lookup = s.find(1)
	s.expect("Details", 1).answer("", status.Error(codes.PermissionDenied, "no"))
	_, code := s.resolve(lookup)
	wantEqual(t, "a lookup that the backend fails", code, codes.PermissionDenied)
	wantEqual(t, "status after it", s.get(1).GetStatus(), confirmed)
}

func TestOnlyConfirmedOrdersAreLookedUpAtTheBackend(t *testing.T) {
	s := openShop(t, nil)
	s.place(plainOrder(1))
	lookup := s.find(1)
	s.expect("Fulfill", 1).answer("", errDeclined)
	found, _ := s.resolve(lookup)
	wantOrder(t, found, s.await(1, rejected))
}

func TestLookupAheadOfItsOrderFindsNothing(t *testing.T) {
	s := openShop(t, service.Default{})
	resume := s.pause()
	early, _, late := s.find(1), s.place(plainOrder(1)), s.find(1)
	resume()
	_, code := s.resolve(early)
	wantEqual(t, "the early lookup", code, codes.NotFound)
	found, _ := s.resolve(late)
	wantOrder(t, found, s.await(1, confirmed))
}

func TestRepliesAreMadeFitToSend(t *testing.T) {
	s := openShop(t, nil)
	wild := "\xff\x00" + strings.Repeat("€", text.MaxReply)
	s.place(plainOrder(1))
	lookup := s.find(1)
	s.expect("Fulfill", 1).answer(wild, nil)
	s.expect("Details", 1).answer(wild, nil)
	found, _ := s.resolve(lookup)
	for _, reply := range []string{found.GetReceipt(), found.GetDetails()} {
		if len(reply) > text.MaxReply || !strings.HasPrefix(reply, "\uFFFD\uFFFD€") || !strings.HasSuffix(reply, "€"+text.CutMark) {
			t.Errorf("the reply is %.20q, in %d bytes", reply, len(reply))
		}
	}
}

// list returns the order ids on each page, as "[3 2][1]".
func (s *shop) list(request *ordersv1.ListOrdersRequest) string {
	s.t.Helper()
	var pages strings.Builder
	for {
		page, err := s.ListOrders(s.ctx, request)
		s.check(err)
		var ids []int64
		for _, order := range page.GetOrders() {
			ids = append(ids, order.GetOrderId())
		}
		fmt.Fprint(&pages, ids)
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return pages.String()
		}
	}
}

func TestListOrders(t *testing.T) {
	s := openShop(t, nil)
	end := func(id int64, account string, err error, status ordersv1.Status) string {
		ticket := s.place(&ordersv1.OrderRequest{OrderId: id, Account: account})
		s.expect("Fulfill", id).answer("", err)
		s.await(id, status)
		return ticket
	}
	end(9, "ann", nil, confirmed) // the newest comes first, whatever its id
	end(2, "bob", errDeclined, rejected)
	s.retry(end(3, "ann", errors.New("down"), accepted))
	s.expect("Fulfill", 3).answer("", errors.New("down"))
	since := s.await(3, failed).GetCreateTime()
	end(4, "bob", errors.New("down"), accepted)
	s.place(plainOrder(5))
	s.expect("Fulfill", 5)
	s.pause()
	s.place(plainOrder(6))
	s.place(plainOrder(7))
	_, err := s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 7})
	s.check(err)
	s.find(9) // no order

	for request, want := range map[*ordersv1.ListOrdersRequest]string{
		{}:                                 "[7 6 5 4 3 2 9]",
		{PageSize: 3}:                      "[7 6 5][4 3 2][9]",
		{Account: "bob", PageSize: 1}:      "[4][2]",
		{Account: "nobody"}:                "[]",
		{Status: accepted}:                 "[6 4]",
		{Status: processing}:               "[5]",
		{Status: confirmed}:                "[9]",
		{Status: rejected}:                 "[2]",
		{Status: failed}:                   "[3]",
		{Status: cancelled}:                "[7]",
		{Account: "ann", Status: accepted}: "[6]",
		{Account: "ann", Since: since}:     "[7 6 5 3]",
	} {
		wantEqual(t, "list of {"+request.String()+"}", s.list(request), want)
	}
	for request, field := range map[*ordersv1.ListOrdersRequest]string{
		{Status: 99}: "status", {Account: "a\x00"}: "account", {PageSize: -1}: "page_size", {PageToken: "nonsense"}: "page_token",
		{Customer: new(string)}: "customer", {Customer: new("bo ")}: "customer",
		{WaitingFor: activev1.Wait_WAIT_PAUSE}: "waiting_for", {Backend: "a\x00"}: "backend",
	} {
		_, err := s.ListOrders(s.ctx, request)
		wantError(t, err, codes.InvalidArgument, field)
	}
}

func TestPageOfLargeOrdersFitsWhatClientsAccept(t *testing.T) {
	s := openShop(t, service.Default{})
	for id := int64(1); id <= 20; id++ {
		s.place(&ordersv1.OrderRequest{OrderId: id, Account: "ann", Metadata: map[string]string{"large": strings.Repeat("x", 250<<10)}})
	}
	wantEqual(t, "pages", s.list(&ordersv1.ListOrdersRequest{}), "[20 19 18 17][16 15 14 13][12 11 10 9][8 7 6 5][4 3 2 1]")
}
