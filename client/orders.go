package client

import (
	"context"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/ordermask"
)

// Amend reads an order, lets edit change it, and stores the result under the same
// ticket. If someone else amends the order in between, nothing is stored and the
// error's [Reason] is "AMENDED". To set fields whatever they hold, call AmendOrder
// with an update mask instead.
//
// An order that has reached a backend needs force, and so a support or admin token.
// The backend may have acted on it already, and may then answer as it did before.
func (c *Client) Amend(ctx context.Context, orderNumber string, force bool, edit func(*ordersv1.OrderRequest)) (*ordersv1.OrderDetails, error) {
	return c.AmendWithReason(ctx, orderNumber, force, "", edit)
}

// AmendWithReason is [Client.Amend] with a reason for the audit trail.
func (c *Client) AmendWithReason(ctx context.Context, orderNumber string, force bool, reason string, edit func(*ordersv1.OrderRequest)) (*ordersv1.OrderDetails, error) {
	current, err := c.Orders.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderNumber: orderNumber})
	if err != nil {
		return nil, err
	}
	order := RequestOf(current)
	edit(order)
	// Under another name, these contents would replace those of another order.
	order.OrderId, order.OrderNumber = 0, orderNumber
	return c.Orders.AmendOrder(ctx, &ordersv1.AmendOrderRequest{
		Order: order, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{ordermask.All}},
		Force: force, Reason: reason, AmendCount: new(current.GetAmendCount()),
	})
}

// RequestOf returns the request that would place an order as it stands. The two
// share their items, metadata, payload and times.
func RequestOf(order *ordersv1.OrderDetails) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{
		OrderId: order.GetOrderId(), OrderNumber: order.GetOrderNumber(), Account: order.GetAccount(),
		Items: order.GetItems(), Currency: order.GetCurrency(), Metadata: order.GetMetadata(), Payload: order.GetPayload(),
		StartTime: order.GetStartTime(), ExpireTime: order.GetExpireTime(), Customer: order.GetCustomer(), Priority: order.GetPriority(),
	}
}

// Confirm gives a backend's later answer to an order. Pass the order as the backend
// got it. The answer is refused as "AMENDED" if the order has been amended since, and
// as "OTHER_WORK" if the order has other work by now.
func (c *Client) Confirm(ctx context.Context, order *ordersv1.OrderDetails, receipt string) (*ordersv1.OrderDetails, error) {
	answer := answerTo(order)
	answer.Answer = &ordersv1.CompleteOrderRequest_Receipt{Receipt: receipt}
	return c.Orders.CompleteOrder(ctx, answer)
}

// Reject is [Client.Confirm] for a backend that says no.
func (c *Client) Reject(ctx context.Context, order *ordersv1.OrderDetails, reason string) (*ordersv1.OrderDetails, error) {
	answer := answerTo(order)
	answer.Answer = &ordersv1.CompleteOrderRequest_Rejection{Rejection: reason}
	return c.Orders.CompleteOrder(ctx, answer)
}

func answerTo(order *ordersv1.OrderDetails) *ordersv1.CompleteOrderRequest {
	return &ordersv1.CompleteOrderRequest{
		OrderId: order.GetOrderId(), OrderNumber: order.GetOrderNumber(), WorkId: order.GetWorkId(), AmendCount: new(order.GetAmendCount()),
	}
}
