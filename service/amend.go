package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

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
		named := request.GetOrder()
		named.OrderId, named.OrderNumber = orderspec.NumberFields(key)
		return s.runtime.Amend(ctx, orderMethod, active.Amendment{
			Request: named, Force: request.GetForce(), Amendments: request.AmendCount,
			// They may have been charged for.
			Binding: []protoreflect.Name{"items", "currency"},
			Merge:   func(stored proto.Message) (proto.Message, string, error) { return amended(stored, request) },
		})
	}))
}

// amended returns the stored order as a request would leave it, and what the audit trail is to say of that.
func amended(stored proto.Message, request *ordersv1.AmendOrderRequest) (_ proto.Message, note string, _ error) {
	paths := request.GetUpdateMask().GetPaths()
	before, readable := stored.(*ordersv1.OrderRequest)
	if !readable { // There is nothing to merge with, but a whole new order repairs it.
		if !slices.Contains(paths, ordermask.All) {
			return nil, "", maskRequired(`the order's stored contents cannot be read: set update_mask to "*" to replace them`)
		}
		named := request.GetOrder()
		before = &ordersv1.OrderRequest{Account: named.GetAccount(), OrderId: named.GetOrderId(), OrderNumber: named.GetOrderNumber()}
	}
	after, err := merged(before, request)
	if err != nil {
		return nil, "", err
	}
	difference := ordermask.Compare(before, after)
	if len(difference.Emptied) > 0 && len(paths) == 0 {
		return nil, "", maskRequired(`this would empty %s: name the fields to change in update_mask, or set it to "*" to replace the whole order`, listOf(difference.Emptied))
	}
	if note = "changed " + listOf(difference.Changed); request.GetReason() != "" {
		note += ": " + request.GetReason()
	}
	return after, note, nil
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
