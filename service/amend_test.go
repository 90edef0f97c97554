package service_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func masked(order *ordersv1.OrderRequest, paths ...string) *ordersv1.AmendOrderRequest {
	return &ordersv1.AmendOrderRequest{Order: order, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}}
}

// preorder places order 1, which starts in an hour.
func (s *shop) preorder() *ordersv1.OrderRequest {
	order := basket(item(1, 100))
	order.StartTime, order.Payload = in(time.Hour), s.payload(`{"address": {"street": "Old Road", "city": "Bonn"}}`)
	s.place(order)
	return order
}

func TestAnAmendmentChangesOnlyWhatItsMaskNames(t *testing.T) {
	s := openShop(t, nil)
	s.preorder()
	want := s.get(1)
	want.Payload, want.AmendCount = s.payload(`{"address": {"street": "New Road", "city": "Bonn"}}`), 1
	request := masked(&ordersv1.OrderRequest{OrderNumber: "01", Currency: "USD", Payload: s.payload(`{"address": {"street": "New Road"}}`)}, "payload.address.street")
	request.AmendCount = new(int32(0))
	for range 2 { // A caller that lost the answer sends it again.
		order, err := s.AmendOrder(s.ctx, request)
		s.check(err)
		wantOrder(t, order, want)
	}
	request.UpdateMask.Paths = []string{"currency"}
	_, err := s.AmendOrder(s.ctx, request)
	wantError(t, err, codes.FailedPrecondition, "AMENDED")

	_, err = s.AmendOrder(s.ctx, masked(&ordersv1.OrderRequest{OrderId: 1}, "startTime"))
	s.check(err)
	wantEqual(t, "total at the backend", s.expect("Fulfill", 1).order.GetTotal(), 100)
}

func TestAMisspeltKeyOrPathClearsNothing(t *testing.T) {
	s := openShop(t, nil)
	whole := s.preorder()
	before := s.get(1)
	for path, payload := range map[string]string{
		"payload.address.street": `{"addr": {"street": "New Road"}}`,
		"payload.addr.street":    `{"address": {"street": "New Road"}}`,
	} {
		_, err := s.AmendOrder(s.ctx, masked(&ordersv1.OrderRequest{OrderId: 1, Payload: s.payload(payload)}, path))
		wantError(t, err, codes.InvalidArgument, "INVALID_FIELD")
	}
	wantOrder(t, s.get(1), before)

	whole.Payload = s.payload(`{"address": {"city": "Bonn"}}`)
	order, err := s.AmendOrder(s.ctx, masked(whole, "payload.address.street"))
	s.check(err)
	wantEqual(t, "keys left in the address", len(order.GetPayload().GetFields()["address"].GetStructValue().GetFields()), 1)
}

func TestAnAmendmentWithoutAMaskEmptiesNothing(t *testing.T) {
	s := openShop(t, nil)
	whole := s.preorder()
	before := s.get(1)
	whole.Payload = s.payload(`{"address": {"street": "New Road"}}`)
	onlyAddress := &ordersv1.OrderRequest{OrderId: 1, Account: "ann", Payload: whole.GetPayload()}
	for lost, order := range map[string]*ordersv1.OrderRequest{"payload.address.city": whole, "items, currency, payload.address.city, start_time": onlyAddress} {
		_, err := s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: order})
		wantError(t, err, codes.FailedPrecondition, "MASK_REQUIRED")
		wantEqual(t, fmt.Sprintf("%v names %s", err, lost), strings.Contains(status.Convert(err).Message(), "empty "+lost+":"), true)
	}
	wantOrder(t, s.get(1), before)

	_, err := s.AmendOrder(s.ctx, masked(onlyAddress, "*"))
	s.check(err)
	wantEqual(t, "items at the backend", len(s.expect("Fulfill", 1).order.GetItems()), 0)
}

func TestAMergedOrderIsCheckedLikeANewOne(t *testing.T) {
	s := openShop(t, nil)
	s.preorder()
	for field, request := range map[string]*ordersv1.AmendOrderRequest{
		"update_mask": masked(plainOrder(1), "colour"),
		"account":     masked(&ordersv1.OrderRequest{OrderId: 1, Account: "bob"}, "payload"),
		"payload":     masked(&ordersv1.OrderRequest{OrderId: 1, Payload: s.payload(`{"id": 1790463528817405953}`)}, "payload.id"),
		"currency":    masked(plainOrder(1), "currency"),
		"expire_time": masked(&ordersv1.OrderRequest{OrderId: 1, ExpireTime: in(time.Minute)}, "expire_time"),
	} {
		_, err := s.AmendOrder(s.ctx, request)
		wantError(t, err, codes.InvalidArgument, field)
	}
	for _, step := range []struct {
		key  string
		want codes.Code
	}{{"a", codes.OK}, {"b", codes.ResourceExhausted}} {
		large := &ordersv1.OrderRequest{OrderId: 1, Metadata: map[string]string{step.key: strings.Repeat("x", 200<<10)}}
		_, err := s.AmendOrder(s.ctx, masked(large, "metadata."+step.key))
		wantEqual(t, "code after adding "+step.key, status.Code(err), step.want)
	}
}

func TestAmendmentsAtTheSameMomentAllTakeEffect(t *testing.T) {
	s := openShop(t, nil)
	s.preorder()
	const callers = 16
	var group errgroup.Group
	for i := range callers {
		group.Go(func() error {
			key := fmt.Sprint(i)
			_, err := s.AmendOrder(s.ctx, masked(&ordersv1.OrderRequest{OrderId: 1, Metadata: map[string]string{key: "set"}}, "metadata."+key))
			return err
		})
	}
	s.check(group.Wait())
	wantEqual(t, "keys", len(s.get(1).GetMetadata()), callers)
	wantEqual(t, "amendments", s.get(1).GetAmendCount(), callers)
}

func TestARepeatLeavesThePriorityAndAnAmendmentChangesIt(t *testing.T) {
	s := openShop(t, nil)
	urgent := func(id int64) *ordersv1.OrderRequest {
		order := plainOrder(id)
		order.Priority = ordersv1.Priority_PRIORITY_HIGH
		return order
	}
	_, err := s.pool.SetLimit(s.ctx, &activev1.SetLimitRequest{Limit: &activev1.Limit{Method: ordersv1.OrderService_Order_FullMethodName, MaxRunning: 1}})
	s.check(err)
	resume := s.pause()
	s.place(plainOrder(1))
	repeated, amended := s.place(plainOrder(2)), s.place(plainOrder(3))
	wantEqual(t, "ticket of the repeat", s.place(urgent(2)), repeated)
	wantEqual(t, "priority after the repeat", s.get(2).GetPriority(), ordersv1.Priority_PRIORITY_UNSPECIFIED)

	_, err = s.AmendOrder(s.ctx, masked(urgent(3), "priority"))
	s.check(err)
	wantEqual(t, "ticket of a repeat of the first request", s.place(plainOrder(3)), amended)
	wantEqual(t, "priority after the amendment", s.get(3).GetPriority(), ordersv1.Priority_PRIORITY_HIGH)
	resume()
	for _, id := range []int64{3, 1, 2} {
		s.expect("Fulfill", id).answer("", nil)
	}
}
