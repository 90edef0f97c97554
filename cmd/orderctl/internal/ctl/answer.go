package ctl

import (
	"context"
	"errors"
	"strings"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type completeCommand struct {
	orderArgument
	Receipt    *string `xor:"answer" required:"" placeholder:"TEXT" help:"Confirm the order, with this receipt."`
	Reject     *string `xor:"answer" required:"" placeholder:"REASON" help:"Reject the order, for this reason."`
	AmendCount *int32  `placeholder:"N" help:"Refuse unless the order has been amended exactly this often, as it had when the backend got it."`
}

func (c *completeCommand) Validate() error {
	if c.Reject != nil && strings.TrimSpace(*c.Reject) == "" {
		return errors.New("--reject needs a reason")
	}
	return nil
}

func (c *completeCommand) Run(ctx context.Context, a app) error {
	request := &ordersv1.CompleteOrderRequest{OrderNumber: string(c.Number), AmendCount: c.AmendCount}
	if c.Receipt != nil {
		request.Answer = &ordersv1.CompleteOrderRequest_Receipt{Receipt: *c.Receipt}
	} else {
		request.Answer = &ordersv1.CompleteOrderRequest_Rejection{Rejection: *c.Reject}
	}
	order, err := a.Orders.CompleteOrder(ctx, request)
	switch client.Reason(err) {
	case "CANCELLED":
		return advised(err, "The order stays cancelled. If the backend has acted on it, undo that there.")
	case "ALREADY_ANSWERED", "AMENDED", "NOT_STARTED":
		return advised(err, "See where it stands with: "+commandFor("get", c.Number))
	}
	if err == nil {
		a.showOrder(order)
	}
	return err
}

type heartbeatCommand struct {
	orderArgument
	Progress string `placeholder:"TEXT" help:"What the backend is doing, for the order's ticket."`
}

func (c *heartbeatCommand) Run(ctx context.Context, a app) error {
	order, err := a.Orders.HeartbeatOrder(ctx, &ordersv1.HeartbeatOrderRequest{OrderNumber: string(c.Number), Progress: c.Progress})
	if err == nil {
		a.showOrder(order)
	}
	return err
}
