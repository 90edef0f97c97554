package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/ordermask"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

func (s *servant) AmendOrder(ctx context.Context, request *ordersv1.AmendOrderRequest) (*ordersv1.OrderDetails, error) {
	if request.GetOrder() == nil {
		return nil, fault.Field("order", "is required")
	}
	return reply(onOrder(request.GetOrder(), func(key string) (active.Call, error) {
		for {
			stored, err := s.runtime.Find(ctx, orderMethod, key)
			if err != nil {
				return stored, err
			}
			amendment, err := amendmentOf(stored, request)
			if err != nil {
				return stored, err
			}
			// AMENDED means that another amendment came in between, so this one is merged again.
			if amended, err := s.runtime.Amend(ctx, orderMethod, amendment); fault.ReasonOf(err) != "AMENDED" {
				return amended, err
			}
		}
	}))
}

// amendmentOf returns what a request does to an order, provided that the order stays as it was read.
func amendmentOf(stored active.Call, request *ordersv1.AmendOrderRequest) (none active.Amendment, _ error) {
	key, count := stored.Ticket.GetKey(), int32(stored.Amendments)
	if stored.Erased {
		return none, fault.New(codes.FailedPrecondition, "ORDER_ERASED", "order %s was erased, and can be neither changed nor sent again", key)
	}
	before, readable := stored.Request.(*ordersv1.OrderRequest)
	if !readable { // There is nothing to merge with, but a whole new order repairs it.
		if !slices.Contains(request.GetUpdateMask().GetPaths(), ordermask.All) {
			return none, maskRequired(`the order's stored contents cannot be read: set update_mask to "*" to replace them`)
		}
		before = &ordersv1.OrderRequest{Account: stored.Ticket.GetGroup()}
		before.OrderId, before.OrderNumber = orderspec.NumberFields(key)
	}
	after, err := merged(before, request)
	if err != nil {
		return none, err
	}
	difference := ordermask.Compare(before, after)
	switch {
	case len(difference.Changed) > 0 && request.AmendCount != nil && request.GetAmendCount() != count:
		return none, fault.New(codes.FailedPrecondition, "AMENDED", "the order's amend_count is %d, not %d", count, request.GetAmendCount())
	case len(difference.Emptied) > 0 && len(request.GetUpdateMask().GetPaths()) == 0:
		return none, maskRequired(`this would empty %s: name the fields to change in update_mask, or set it to "*" to replace the whole order`, listOf(difference.Emptied))
	}
	note := "changed " + listOf(difference.Changed)
	if request.GetReason() != "" {
		note += ": " + request.GetReason()
	}
	return active.Amendment{Request: after, Force: request.GetForce(), Amendments: &count, Reason: note}, nil
}

// merged returns the order as a request would leave it, checked and in its stored form.
func merged(before *ordersv1.OrderRequest, request *ordersv1.AmendOrderRequest) (*ordersv1.OrderRequest, error) {
	account, paths := request.GetOrder().GetAccount(), request.GetUpdateMask().GetPaths()
	if len(paths) == 0 {
		paths = []string{ordermask.All}
	} else {
		account = cmp.Or(account, before.GetAccount())
	}
	after, err := ordermask.Merge(before, request.GetOrder(), paths)
	if err != nil {
		return nil, fault.Field("update_mask", "path %v", err)
	}
	after.OrderId, after.OrderNumber, after.Account = before.GetOrderId(), before.GetOrderNumber(), account
	// This checks the size too, which a series of small requests could otherwise raise without end.
	if err := orderspec.Check(after); err != nil {
		return nil, err
	}
	if account != before.GetAccount() {
		return nil, fault.Field("account", "cannot be amended")
	}
	// An order may keep a rounded number that it was stored with, but not gain its first.
	if err := checkNewPayload(after); err != nil && checkNewPayload(before) == nil {
		return nil, err
	}
	orderspec.Normalize(after)
	return after, nil
}

func checkNewPayload(order *ordersv1.OrderRequest) error {
	return orderspec.CheckNew(&ordersv1.OrderRequest{Payload: order.GetPayload()})
}

func maskRequired(format string, args ...any) error {
	return fault.New(codes.FailedPrecondition, "MASK_REQUIRED", format, args...)
}

// listOf is short enough to leave room for the rest of a message or a note.
func listOf(paths []string) string { return text.Clip(strings.Join(paths, ", "), text.MaxNote/2) }
