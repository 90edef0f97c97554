package service

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func (s *servant) EraseOrder(ctx context.Context, request *ordersv1.EraseOrderRequest) (*ordersv1.OrderDetails, error) {
	return reply(onOrder(request, func(key string) (active.Call, error) {
		return s.runtime.EraseFor(ctx, orderMethod, key, request.GetReason())
	}))
}

// Retain has orders erased some time after they were confirmed, rejected or
// cancelled. Call it after the servant is registered, and before the runtime runs.
func Retain(runtime *active.Runtime, after time.Duration) error {
	return runtime.Retain(orderMethod, active.Retention{After: after, Actor: "--order-retention", Action: ordersv1.OrderService_EraseOrder_FullMethodName})
}

// Redact implements active.Redactor. It names the fields that stay, so that one
// which is added later is erased unless somebody decides otherwise.
func (*servant) Redact(whole proto.Message) proto.Message {
	switch whole := whole.(type) {
	case *ordersv1.OrderRequest:
		kept := &ordersv1.OrderRequest{
			OrderId: whole.GetOrderId(), OrderNumber: whole.GetOrderNumber(), Currency: whole.GetCurrency(),
			StartTime: whole.GetStartTime(), ExpireTime: whole.GetExpireTime(),
			// A request has no field for its total, so one nameless item holds it.
			Items: []*ordersv1.Item{{Quantity: 1, UnitPrice: detailsOf(whole).GetTotal()}},
		}
		if whole.GetCustomer() != "" { // The account is then a merchant, whose books need the order.
			kept.Account = whole.GetAccount()
		}
		return kept
	case *ordersv1.OrderDetails:
		return &ordersv1.OrderDetails{
			OrderId: whole.GetOrderId(), OrderNumber: whole.GetOrderNumber(), TicketId: whole.GetTicketId(), WorkId: whole.GetWorkId(), Erased: true,
			Status: whole.GetStatus(), Total: whole.GetTotal(), Currency: whole.GetCurrency(),
			AttemptCount: whole.GetAttemptCount(), AmendCount: whole.GetAmendCount(), Backend: whole.GetBackend(),
			CreateTime: whole.GetCreateTime(), FinishTime: whole.GetFinishTime(), StartTime: whole.GetStartTime(), ExpireTime: whole.GetExpireTime(),
		}
	default:
		return nil
	}
}
