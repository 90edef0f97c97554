package ctl

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

type ticketCommand struct {
	Get    ticketGetCommand    `cmd:"" help:"Show a ticket with its attempts and stacks."`
	Watch  ticketWatchCommand  `cmd:"" help:"Follow a ticket to its end, and exit by its outcome."`
	List   ticketListCommand   `cmd:"" help:"List tickets, newest first."`
	Cancel ticketCancelCommand `cmd:"" help:"Cancel a ticket, or ask a running one to stop."`
	Retry  ticketRetryCommand  `cmd:"" help:"Queue a failed ticket again, or make a retrying one due now."`
}

type ticketArgument struct {
	ID string `arg:"" name:"ticket" help:"The ticket's id."`
}

type ticketGetCommand struct{ ticketArgument }

func (c *ticketGetCommand) Run(ctx context.Context, a app) error {
	return a.showTicket(a.Tickets.GetTicket(ctx, &activev1.GetTicketRequest{Id: c.ID}))
}

type ticketCancelCommand struct{ ticketArgument }

func (c *ticketCancelCommand) Run(ctx context.Context, a app) error {
	ticket, err := a.Tickets.CancelTicket(ctx, &activev1.CancelTicketRequest{Id: c.ID})
	if state := ticket.GetState(); state == activev1.State_STATE_SUCCEEDED || state == activev1.State_STATE_FAILED {
		refusal := &failure{exit: exitConflict, message: "nothing changed: the ticket had already " + enumText(state)}
		if order := a.orderOf(ctx, ticket); order.GetStatus() == ordersv1.Status_STATUS_FAILED && !order.GetErased() {
			refusal.advice = "To end the order so that no retry ships it, run: " + commandFor("cancel --force", numberOf(order))
		}
		return refusal
	}
	return a.showTicket(ticket, err)
}

type ticketRetryCommand struct {
	ticketArgument
	Force  bool `help:"Also reopen one that was rejected or cancelled."`
	Resend bool `help:"Also ask again now about an order that awaits a callback, or reopen one that succeeded and drop its receipt."`
	auditReason
}

func (c *ticketRetryCommand) Run(ctx context.Context, a app) error {
	ticket, err := a.Tickets.RetryTicket(ctx, &activev1.RetryTicketRequest{Id: c.ID, Force: c.Force, Resend: c.Resend, Reason: c.Reason})
	if flag := fault.OverrideOf(err); flag != "" {
		return advised(err, "To send it to the backend all the same, add --"+string(flag)+".")
	}
	if client.Reason(err) == fault.Expired {
		ticket, _ := a.Tickets.GetTicket(ctx, &activev1.GetTicketRequest{Id: c.ID}) // Without it, there is no advice.
		if ticket.GetMethod() == orderMethod {
			return advised(err, adviceToExtend(orderNumber(ticket.GetKey())))
		}
	}
	return a.showTicket(ticket, err)
}

type ticketWatchCommand struct{ ticketArgument }

func (c *ticketWatchCommand) Run(ctx context.Context, a app) error {
	story := narrator{say: a.printf}
	tell := story.tell
	if a.json {
		tell = func(ticket *activev1.Ticket) { a.printMessage(ticket) }
	}
	last, err := follow(ctx, anyFuture(a, c.ID), tell)
	if err != nil {
		return err
	}
	if !a.json {
		a.printTable(resultTable(last.Ticket))
	}
	if last.Ticket.GetState() == activev1.State_STATE_SUCCEEDED {
		var found ordersv1.OrderDetails
		if last.Ticket.GetResult().UnmarshalTo(&found) == nil {
			return outcomeError(&found)
		}
		return nil
	}
	// Only the order says whether its call was rejected or ran out of attempts.
	_, err = last.Result()
	return cmp.Or(outcomeError(a.orderOf(ctx, last.Ticket)), err)
}

// orderOf returns the order that a ticket placed. It is nil for any other ticket, and if it cannot be read.
func (a app) orderOf(ctx context.Context, ticket *activev1.Ticket) *ordersv1.OrderDetails {
	if ticket.GetMethod() != orderMethod {
		return nil
	}
	order, _ := a.getOrder(ctx, orderNumber(ticket.GetKey()))
	return order
}

type ticketListCommand struct {
	Method string   `placeholder:"NAME" help:"Only this method's: Order, FindOrderDetails, Deliver (notifications) or a full gRPC name."`
	Key    string   `help:"Only this object's, such as an order's number or id."`
	Group  string   `help:"Only this group's, such as an account."`
	State  *keyword `enum:"queued,running,retrying,succeeded,failed,cancelled" help:"Only in this state: ${enum}."`
	Since  moment   `placeholder:"WHEN" help:"Only those created since then: 2h, 2026-12-25 or an RFC 3339 time."`
	listing
}

// methodsByShortName holds the methods whose tickets have an order for their key.
var methodsByShortName = map[string]string{
	"Order":            orderMethod,
	"FindOrderDetails": lookupMethod,
	"Deliver":          orderspec.NotificationMethod,
}

func (c *ticketListCommand) Run(ctx context.Context, a app) error {
	request := &activev1.ListTicketsRequest{
		Method: cmp.Or(methodsByShortName[c.Method], c.Method), Key: c.Key, Group: c.Group, Since: c.Since.timestamp(), PageSize: c.pageSize(),
		State: activev1.State(c.State.in(activev1.State_value, "STATE_")),
	}
	switch method := request.GetMethod(); {
	case method == "" || method == methodsByShortName[path.Base(method)]:
		request.Key = orderspec.KeyOfNumber(c.Key)
	case !strings.HasPrefix(method, "/"):
		return &failure{exit: exitUsage, message: "--method must be Order, FindOrderDetails, Deliver or a full name such as " + orderMethod}
	}
	return printList(a.console, a.allTickets(ctx, request), c.Limit, ticketHeading, ticketRow)
}
