package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

// workFlag ties what a backend says to the work that it got.
type workFlag struct {
	WorkID string `placeholder:"ID" help:"The work id that the backend got. Refuse if the order has other work by now."`
}

type completeCommand struct {
	orderArgument
	workFlag
	Receipt    *string `xor:"answer" required:"" placeholder:"TEXT" help:"Confirm the order, or the step or undoing that it is at, with this receipt."`
	Reject     *string `xor:"answer" required:"" placeholder:"REASON" help:"Reject it, for this reason."`
	AmendCount *int32  `placeholder:"N" help:"Refuse unless the order has been amended exactly this often, as it had when the backend got it."`
}

func (c *completeCommand) Validate() error {
	if c.Reject != nil && strings.TrimSpace(*c.Reject) == "" {
		return errors.New("--reject needs a reason")
	}
	return nil
}

func (c *completeCommand) Run(ctx context.Context, a app) error {
	request := &ordersv1.CompleteOrderRequest{OrderNumber: string(c.Number), WorkId: c.WorkID, AmendCount: c.AmendCount}
	if c.Receipt != nil {
		request.Answer = &ordersv1.CompleteOrderRequest_Receipt{Receipt: *c.Receipt}
	} else {
		request.Answer = &ordersv1.CompleteOrderRequest_Rejection{Rejection: *c.Reject}
	}
	order, err := a.Orders.CompleteOrder(ctx, request)
	if c.WorkID == "" && fault.FieldOf(err) == "work_id" {
		order, err = c.answerCurrentStep(ctx, a, request)
	}
	switch client.Reason(err) {
	case "CANCELLED":
		return advised(err, "The order stays cancelled. If the backend has acted on it, undo that there.")
	case "ALREADY_ANSWERED", "NOT_STARTED":
		return advised(err, "See where it stands with: "+commandFor("get", c.Number))
	case "AMENDED", "OTHER_WORK":
		return advised(err, c.adviceToOverride(ctx, a))
	}
	return a.showOrder(order, err)
}

// answerCurrentStep names the work for an operator, since an order with steps takes no answer without that.
func (c *completeCommand) answerCurrentStep(ctx context.Context, a app, request *ordersv1.CompleteOrderRequest) (*ordersv1.OrderDetails, error) {
	order, err := a.getOrder(ctx, c.Number)
	if err != nil {
		return nil, err
	}
	if order.GetStep() != "" {
		work := stepText(order.GetStep(), order.GetUndoing())
		// A command that is run twice must not settle the next step too.
		if slices.ContainsFunc(order.GetSteps(), c.repeats) {
			return nil, &failure{exitConflict, "a step of the order has this answer already", fmt.Sprintf("To give it for %s too, add --work-id %s.", work, text.ShellWord(order.GetWorkId()))}
		}
		a.note("The answer is for %s, at backend %s.", work, order.GetBackend())
	}
	request.WorkId = order.GetWorkId()
	return a.Orders.CompleteOrder(ctx, request)
}

// repeats reports whether a step has been given the command's answer.
func (c *completeCommand) repeats(step *ordersv1.Step) bool {
	switch state := step.GetState(); {
	case c.Receipt == nil:
		return step.GetReason() == *c.Reject
	case state == ordersv1.StepState_STEP_STATE_UNDONE:
		return step.GetUndoReceipt() == *c.Receipt
	default:
		return state == ordersv1.StepState_STEP_STATE_DONE && step.GetReceipt() == *c.Receipt
	}
}

// adviceToOverride names the flags that answer the order as it is now. They are not
// filled in after such a refusal, since the command may be passing on a backend's late answer.
func (c *completeCommand) adviceToOverride(ctx context.Context, a app) string {
	flags := "its --amend-count and --work-id"
	if order, err := a.getOrder(ctx, c.Number); err == nil {
		flags = fmt.Sprintf("--amend-count %d --work-id %s", order.GetAmendCount(), text.ShellWord(order.GetWorkId()))
	}
	return fmt.Sprintf("If the answer is about the order as it is now, give %s. See the order with: %s", flags, commandFor("get", c.Number))
}

type heartbeatCommand struct {
	orderArgument
	workFlag
	Progress string `placeholder:"TEXT" help:"What the backend is doing, for the order's ticket."`
}

func (c *heartbeatCommand) Run(ctx context.Context, a app) error {
	request := &ordersv1.HeartbeatOrderRequest{OrderNumber: string(c.Number), WorkId: c.WorkID, Progress: c.Progress}
	return a.showOrder(a.Orders.HeartbeatOrder(ctx, request))
}
