package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

type cancelCommand struct {
	Numbers []orderNumber `arg:"" name:"id" help:"The orders' numbers or ids. With -, standard input has one on each line, or what export or list --json prints."`
	Force   bool          `help:"Also cancel an order that a backend may have acted on for good."`
	Reason  string        `placeholder:"TEXT" help:"Why, such as refunded. It becomes the order's reason."`
}

func (c *cancelCommand) Validate() error {
	if len(c.Numbers) > 1 && slices.Contains(c.Numbers, "-") {
		return errors.New("give either the orders' numbers or -, not both")
	}
	return nil
}

func (c *cancelCommand) Run(ctx context.Context, a app) (err error) {
	numbers := c.Numbers
	if numbers[0] == "-" {
		if numbers, err = readNumbers(a.stdin); err != nil {
			return &failure{exitUsage, "standard input: " + err.Error(), "Nothing was cancelled."}
		}
	} else if len(numbers) == 1 {
		return c.cancelOne(ctx, a, numbers[0])
	}
	return c.cancelMany(ctx, a, numbers)
}

func (c *cancelCommand) cancel(ctx context.Context, a app, name orderNumber) (*ordersv1.OrderDetails, error) {
	return a.Orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderNumber: string(name), Force: c.Force, Reason: c.Reason})
}

const adviceToCheck = "The backend may have acted on an earlier attempt. Check there that nothing ships."

func (c *cancelCommand) cancelOne(ctx context.Context, a app, name orderNumber) error {
	order, err := c.cancel(ctx, a, name)
	if status.Code(err) == codes.FailedPrecondition {
		return advised(err, adviceAfterRefusal(ctx, a, name, fault.OverrideOf(err) == fault.Force))
	}
	if err := a.showOrder(order, err); err != nil {
		return err
	}
	if order.GetFinishTime() == nil {
		a.note("Not cancelled yet: %s. Follow it with: orderctl ticket watch %s", whatIsLeft(order), order.GetTicketId())
	} else if c.Force && order.GetAttemptCount() > 0 {
		a.note(adviceToCheck)
	}
	return nil
}

// whatIsLeft says why an order is unfinished although its cancel was accepted.
func whatIsLeft(order *ordersv1.OrderDetails) string {
	switch {
	case order.GetUndoing():
		return "its steps are being undone"
	case len(order.GetSteps()) > 1:
		return "the running attempt is left to end, and then its steps are undone"
	default:
		return "the running attempt was asked to stop, and a receipt would still confirm the order"
	}
}

func adviceAfterRefusal(ctx context.Context, a app, name orderNumber, forceWouldHelp bool) (advice string) {
	order, _ := a.getOrder(ctx, name) // Without it, there is less to say.
	if order.GetFinishTime() != nil {
		advice = fmt.Sprintf("Order %s has ended as %s. ", numberOf(order), enumText(order.GetStatus()))
	}
	if forceWouldHelp && order.GetStatus() != ordersv1.Status_STATUS_CANCELLED {
		advice += "To cancel it all the same, so that no retry ships it, add --force."
	}
	return strings.TrimSpace(advice)
}

// cancelMany goes on past the orders that cannot be cancelled, and names each.
func (c *cancelCommand) cancelMany(ctx context.Context, a app, numbers []orderNumber) error {
	var cancelled, pending, refused, missing atomic.Int64
	var forced, forceWouldHelp atomic.Bool
	err := inParallel(ctx, a.console, "cancelling", distinct(numbers), func(ctx context.Context, name orderNumber) error {
		switch order, err := c.cancel(ctx, a, name); {
		case status.Code(err) == codes.NotFound || status.Code(err) == codes.InvalidArgument:
			missing.Add(1)
			a.note("There is no order %s.", name)
		case status.Code(err) == codes.FailedPrecondition:
			refused.Add(1)
			forceWouldHelp.CompareAndSwap(false, fault.OverrideOf(err) == fault.Force)
			a.note("Order %s is skipped: %s.", name, status.Convert(err).Message())
		case err != nil:
			return err
		case order.GetFinishTime() == nil:
			pending.Add(1)
			a.note("Order %s is not cancelled yet: %s.", name, whatIsLeft(order))
		default:
			cancelled.Add(1)
			forced.CompareAndSwap(false, c.Force && order.GetAttemptCount() > 0)
		}
		return nil
	})

	counts := struct {
		Cancelled int64 `json:"cancelled"`
		Pending   int64 `json:"pending"`
		Refused   int64 `json:"refused"`
		NotFound  int64 `json:"notFound"`
	}{cancelled.Load(), pending.Load(), refused.Load(), missing.Load()}
	a.showCounts(counts, "%d cancelled, %d being undone or stopped, %d refused, %d not found.", counts.Cancelled, counts.Pending, counts.Refused, counts.NotFound)
	if forced.Load() {
		a.note(adviceToCheck)
	}
	switch {
	case err != nil:
		a.note("The command stopped early. Running it again is safe.")
		return err
	case forceWouldHelp.Load():
		return &failure{exitConflict, "some orders were not cancelled", "To cancel those that a backend may have acted on, add --force."}
	case counts.Refused > 0:
		return &failure{exit: exitConflict, message: "some orders were not cancelled"}
	case counts.NotFound > 0:
		return &failure{exitNotFound, "some orders were not found", "Check the ids and --server. Standard input takes bare numbers or JSON lines, and no CSV or table."}
	}
	return nil
}
