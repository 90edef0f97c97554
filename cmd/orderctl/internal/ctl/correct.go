package ctl

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

type cancelCommand struct {
	orderArgument
	Force  bool   `help:"Also cancel an order that was attempted, or has failed. The backend may have acted on it."`
	Reason string `placeholder:"TEXT" help:"Why, such as refunded. It becomes the order's reason."`
}

func (c *cancelCommand) Run(ctx context.Context, a app) error {
	order, err := a.Orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderNumber: string(c.Number), Force: c.Force, Reason: c.Reason})
	if status.Code(err) == codes.FailedPrecondition {
		return advised(err, c.advice(ctx, a, fault.OverrideOf(err) == fault.Force))
	} else if err != nil {
		return err
	}
	a.showOrder(order)
	switch {
	case order.GetFinishTime() == nil:
		a.note("Not cancelled yet: the running attempt was asked to stop, and a receipt would still confirm the order. "+
			"Follow it with: orderctl ticket watch %s", order.GetTicketId())
	case order.GetAttemptCount() > 0:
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
		return strings.TrimSpace(fmt.Sprintf("Order %s has ended as %s. %s", numberOf(order), word(order.GetStatus()), force))
	}
	return force + "Further attempts are also stopped by: orderctl ticket cancel " + order.GetTicketId()
}

type amendCommand struct {
	orderArgument
	contents
	Clear []string `enum:"items,currency,metadata,payload,start-time,expire-time" placeholder:"FIELD" help:"Empty these first: ${enum}."`
	Force bool     `help:"Also amend an order that was attempted. The backend may answer as it did before."`
	auditReason
}

func (amendCommand) Help() string {
	return "What no flag names stays as it is. --item replaces all the items, and --metadata sets one key."
}

func (c *amendCommand) Validate() error {
	if len(c.Clear) == 0 && reflect.ValueOf(c.contents).IsZero() {
		return errors.New("say what to change, such as --item, --payload or --expire-time")
	}
	return nil
}

func (c *amendCommand) Run(ctx context.Context, a app) error {
	order, err := a.AmendWithReason(ctx, string(c.Number), c.Force, c.Reason, c.edit)
	switch {
	case fault.OverrideOf(err) == fault.Force:
		return advised(err, "To amend it all the same, add --force. The backend may then answer as it did before.")
	case client.Reason(err) == "AMENDED":
		return advised(err, "Someone else has just amended the order. Look at it before you try again: "+commandFor("get", c.Number))
	case err != nil:
		return err
	}
	a.showOrder(order)
	if c.Force && order.GetAttemptCount() > 0 {
		a.note("Warning: the backend may have seen this order already. It knows the order by its ticket, which stays the same, " +
			"so it may answer as before and ignore the change. Check there what it did.")
	}
	switch order.GetStatus() {
	case ordersv1.Status_STATUS_FAILED:
		a.note("The order stays failed. To send it, run: orderctl ticket retry %s", order.GetTicketId())
	case ordersv1.Status_STATUS_REJECTED, ordersv1.Status_STATUS_CANCELLED:
		a.note("The order is %s. To send it, run: orderctl ticket retry %s --force", word(order.GetStatus()), order.GetTicketId())
	}
	return nil
}

func (c *amendCommand) edit(order *ordersv1.OrderRequest) {
	message := order.ProtoReflect()
	for _, name := range c.Clear {
		message.Clear(message.Descriptor().Fields().ByTextName(strings.ReplaceAll(name, "-", "_")))
	}
	c.applyTo(order)
}
