package service_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/service"
)

func in(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(d)) }

func (s *shop) payload(json string) *structpb.Struct {
	s.t.Helper()
	var payload structpb.Struct
	s.check(payload.UnmarshalJSON([]byte(json)))
	return &payload
}

// nested returns a payload that is so many levels deep.
func (s *shop) nested(levels int) *structpb.Struct {
	return s.payload(`{"a":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}")
}

func TestAPayloadReachesTheBackendAndRepeatsInAnyOrder(t *testing.T) {
	s := openShop(t, nil)
	order := plainOrder(1)
	order.Payload = s.payload(`{"to": {"street": "<b>\u0000\n", "floor": 3}, "gift": true, "notes": [null, 0.1, {}]}`)
	ticket := s.place(order)
	wantEqual(t, "the backend has the payload", proto.Equal(s.expect("Fulfill", 1).order.GetPayload(), order.GetPayload()), true)
	wantEqual(t, "GetOrder has the payload", proto.Equal(s.get(1).GetPayload(), order.GetPayload()), true)
	order.Payload = s.payload(`{"notes": [null, 1e-1, {}], "gift": true, "to": {"floor": 3.0, "street": "<b>\u0000\n"}}`)
	wantEqual(t, "ticket of a repeat", s.place(order), ticket)

	empty := plainOrder(2)
	empty.Payload = s.payload(`{}`)
	wantEqual(t, "ticket of an empty payload", s.place(empty), s.place(plainOrder(2)))
}

func TestAPayloadMustBeJSONOfLimitedDepth(t *testing.T) {
	s := openShop(t, service.Default{})
	holding := func(value *structpb.Value) *structpb.Struct {
		return &structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{value}})}}
	}
	order := plainOrder(1)
	order.Payload, order.StartTime = s.nested(32), in(time.Hour)
	s.place(order)
	for _, order.Payload = range []*structpb.Struct{
		s.nested(33), holding(structpb.NewNumberValue(math.NaN())), holding(structpb.NewNumberValue(math.Inf(-1))), holding(&structpb.Value{}),
	} {
		_, err := s.Order(s.ctx, order)
		wantError(t, err, codes.InvalidArgument, "payload")
		_, err = s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: order})
		wantError(t, err, codes.InvalidArgument, "payload")
	}
}

func TestCompleteOrderGivesTheBackendsAnswer(t *testing.T) {
	s := openShop(t, nil)
	long := strings.Repeat("x", text.MaxReply+1)
	for i, test := range []struct {
		request         *ordersv1.CompleteOrderRequest
		status          ordersv1.Status
		receipt, reason string
	}{
		{&ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: "parcel"}}, confirmed, "parcel", ""},
		{&ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Receipt{}}, confirmed, "", ""},
		{&ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: long}}, confirmed, text.Clip(long, text.MaxReply), ""},
		{&ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Rejection{Rejection: "no stock"}}, rejected, "", "no stock"},
		{&ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Rejection{}}, rejected, "", "rejected by the backend"},
		{&ordersv1.CompleteOrderRequest{Answer: &ordersv1.CompleteOrderRequest_Rejection{Rejection: long}}, rejected, "", text.Clip(long, text.MaxNote)},
	} {
		id := int64(i + 1)
		s.place(plainOrder(id))
		s.expect("Fulfill", id).answer("not a receipt", active.ErrDeferred)
		_, err := s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{OrderId: id})
		wantError(t, err, codes.InvalidArgument, "answer")

		test.request.OrderId, test.request.AmendCount = id, new(int32(1))
		_, err = s.CompleteOrder(s.ctx, test.request)
		wantError(t, err, codes.FailedPrecondition, "AMENDED")
		test.request.AmendCount = new(int32(0))
		for range 2 {
			order, err := s.CompleteOrder(s.ctx, test.request)
			s.check(err)
			wantEqual(t, "status", order.GetStatus(), test.status)
			wantEqual(t, "receipt", order.GetReceipt(), test.receipt)
			wantEqual(t, "reason", order.GetReason(), test.reason)
			wantOrder(t, s.get(id), order)
		}
	}
}

func TestAnAmendedOrderReachesTheBackendWithItsCount(t *testing.T) {
	s := openShop(t, nil)
	preorder := basket(item(1, 100))
	preorder.StartTime, preorder.ExpireTime = in(time.Hour), in(2*time.Hour)
	ticket := s.place(preorder)
	held := s.get(1)
	wantEqual(t, "status", held.GetStatus(), accepted)
	wantEqual(t, "waiting for", held.GetWaitingFor(), activev1.Wait_WAIT_START_TIME)
	wantEqual(t, "it shows its times", proto.Equal(held.GetStartTime(), preorder.GetStartTime()) && proto.Equal(held.GetExpireTime(), preorder.GetExpireTime()), true)
	wantEqual(t, "accepted orders", s.list(&ordersv1.ListOrdersRequest{Status: accepted}), "[1]")

	for field, order := range map[string]*ordersv1.OrderRequest{"order": nil, "account": {OrderId: 1, Account: "bob"}, "items[0].quantity": basket(item(0, 1))} {
		_, err := s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: order})
		wantError(t, err, codes.InvalidArgument, field)
	}
	wanted := basket(item(3, 100))
	wanted.Currency = "usd"
	_, err := s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: wanted, AmendCount: new(int32(1))})
	wantError(t, err, codes.FailedPrecondition, "AMENDED")
	_, err = s.AmendOrder(s.ctx, masked(wanted, "*"))
	s.check(err)
	wantOrder(t, s.expect("Fulfill", 1).order, &ordersv1.OrderDetails{
		OrderId: 1, OrderNumber: "1", Account: "ann", Items: wanted.GetItems(), Currency: "USD", Total: 300, WorkId: s.get(1).GetWorkId(),
		Status: processing, TicketId: ticket, CreateTime: held.GetCreateTime(), AttemptCount: 1, AmendCount: 1, Backend: "default",
	})
}

func TestALookupThatExpiresIsCancelled(t *testing.T) {
	s := openShop(t, nil)
	s.place(plainOrder(1))
	s.expect("Fulfill", 1)
	lookup, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: 1, ExpireTime: in(100 * time.Millisecond)})
	s.check(err)
	_, code := s.resolve(lookup.GetId())
	wantEqual(t, "code", code, codes.DeadlineExceeded)
	wantEqual(t, "status of its order", s.get(1).GetStatus(), processing)
}

func TestTheFeedTellsOfOrdersInTheirOwnStatuses(t *testing.T) {
	s := openShop(t, nil)
	watch, err := s.WatchOrderEvents(s.ctx, &ordersv1.WatchOrderEventsRequest{})
	s.check(err)
	s.resolve(s.find(1)) // A lookup is no event.
	ticket := s.place(plainOrder(1))
	s.expect("Fulfill", 1).answer("", errors.New("down"))
	s.await(1, accepted)
	s.retry(ticket)
	s.expect("Fulfill", 1).answer("", errors.New("down"))
	s.await(1, failed)
	refunded, err := s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 1, Force: true, Reason: "refunded"})
	s.check(err)
	wantEqual(t, "reason", refunded.GetReason(), "refunded")
	_, err = s.tickets.RetryTicket(s.ctx, &activev1.RetryTicketRequest{Id: ticket, Force: true})
	s.check(err)
	s.expect("Fulfill", 1).answer("", nil)
	s.await(1, confirmed)
	s.place(plainOrder(2))
	s.expect("Fulfill", 2).answer("", errDeclined)
	s.await(2, rejected)

	var cursor string
	for _, want := range []string{"1 STATUS_FAILED", "1 STATUS_CANCELLED", "1 STATUS_ACCEPTED", "1 STATUS_CONFIRMED", "2 STATUS_REJECTED"} {
		watched, err := watch.Recv()
		s.check(err)
		wantEqual(t, "event", fmt.Sprint(watched.GetOrder().GetOrderId(), " ", watched.GetStatus()), want)
		page, err := s.ListOrderEvents(s.ctx, &ordersv1.ListOrderEventsRequest{Cursor: cursor, PageSize: 1})
		s.check(err)
		listed := page.GetEvents()[0]
		wantEqual(t, "cursor in the list", listed.GetCursor(), watched.GetCursor())
		wantOrder(t, listed.GetOrder(), s.get(listed.GetOrder().GetOrderId()))
		cursor = page.GetNextCursor()
	}
}
