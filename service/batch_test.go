package service_test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func TestEachOrderOfABatchGetsWhatOrderWouldHaveAnswered(t *testing.T) {
	s := openShop(t, nil)
	s.pause()
	_, err := s.pool.SetLimit(s.ctx, &activev1.SetLimitRequest{Limit: &activev1.Limit{
		Method: ordersv1.OrderService_Order_FullMethodName, Scope: &activev1.Limit_Group{Group: "ann"}, MaxUnfinished: 2,
	}})
	s.check(err)
	stored := s.place(plainOrder(1))

	response, err := s.OrderBatch(s.ctx, &ordersv1.OrderBatchRequest{Orders: []*ordersv1.OrderRequest{
		plainOrder(1), {Account: "bob", OrderId: 1}, {OrderId: 2}, plainOrder(3), plainOrder(3), plainOrder(4), {Account: "bob", OrderNumber: "B-5"},
	}})
	s.check(err)
	var got []string
	for _, result := range response.GetResults() {
		got = append(got, fmt.Sprintf("%t %v %s %v", result.GetTicketId() != "", codes.Code(result.GetFailure().GetCode()), result.GetReason(), result.GetRetryDelay().AsDuration()))
	}
	want := []string{
		"true OK  0s", "false AlreadyExists CONFLICTING_CALL 0s", "false InvalidArgument INVALID_FIELD 0s",
		"true OK  0s", "true OK  0s", "false ResourceExhausted QUEUE_FULL 1s", "true OK  0s",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	wantEqual(t, "the ticket of a stored order", response.GetResults()[0].GetTicketId(), stored)
	wantEqual(t, "the ticket of a repeat in the batch", response.GetResults()[4].GetTicketId(), s.get(3).GetTicketId())

	_, err = s.OrderBatch(s.ctx, &ordersv1.OrderBatchRequest{Orders: slices.Repeat([]*ordersv1.OrderRequest{plainOrder(1)}, 1001)})
	wantError(t, err, codes.InvalidArgument, "orders")
}
