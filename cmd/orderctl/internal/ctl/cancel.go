package ctl

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

type cancelCommand struct {
	orderArgument
	Force  bool   `help:"Also cancel an order that has reached a backend. The backend may have acted on it."`
	Reason string `placeholder:"TEXT" help:"Why, such as refunded. It becomes the order's reason."`
}

func (c *cancelCommand) Run(ctx context.Context, a app) error {
	order, err := a.Orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderNumber: string(c.Number), Force: c.Force, Reason: c.Reason})
	if status.Code(err) == codes.FailedPrecondition {
		return advised(err, c.advice(ctx, a, fault.OverrideOf(err) == fault.Force))
	}
	if err := a.showOrder(order, err); err != nil {
		return err
	}
	switch {
	case order.GetFinishTime() == nil:
		a.note("Not cancelled yet: the running attempt was asked to stop, and a receipt would still confirm the order. "+
			"Follow it with: orderctl ticket watch %s", order.GetTicketId())
	case c.Force && order.GetAttemptCount() > 0:
		a.note("The backend may have acted on an earlier attempt. Check there that nothing ships.")
	}
	return nil
}

// advice says what is left to do about an order that could not be cancelled.
func (c *cancelCommand) advice(ctx context.Context, a app, forceWouldHelp bool) string {
	order, err := a.getOrder(ctx, c.Number)
	if err != nil {
		return "See where it stands with: " + commandFor("get", c.Number)
	}
	var force string
	if forceWouldHelp && order.GetStatus() != ordersv1.Status_STATUS_CANCELLED {
		force = "To cancel it all the same, so that no retry ships it, add --force. "
	}
	if order.GetFinishTime() != nil {
		return strings.TrimSpace(fmt.Sprintf("Order %s has ended as %s. %s", numberOf(order), enumText(order.GetStatus()), force))
	}
	return force + "Further attempts are also stopped by: orderctl ticket cancel " + order.GetTicketId()
}
