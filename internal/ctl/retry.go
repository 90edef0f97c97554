package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type retryCommand struct {
	Failed  bool   `help:"Queue again the orders whose attempts ran out. Never a rejected or cancelled one."`
	Waiting bool   `help:"Make due now the orders that wait for their next attempt."`
	Since   moment `placeholder:"WHEN" help:"Only those whose last attempt failed since then: 2h, 2026-12-25 or an RFC 3339 time."`
	Account string `help:"Only this account's."`
	DryRun  bool   `help:"List the orders and change nothing."`
}

// concurrentRetries is enough for the server to share its commits among them.
const concurrentRetries = 32

func (c *retryCommand) Validate() error {
	if !c.Failed && !c.Waiting {
		return &failure{exit: exitUsage, message: "say which orders: --failed, --waiting or both"}
	}
	return nil
}

// A heldOrder is one that an outage has held up.
type heldOrder struct {
	OrderID  string `json:"orderId"`
	Account  string `json:"account"`
	TicketID string `json:"ticketId"`
	Reason   string `json:"reason"`
}

func (c *retryCommand) Run(ctx context.Context, a app) error {
	// The list is complete before anything changes, so an order that fails again
	// at once is not met twice.
	held, err := c.find(ctx, a)
	if err != nil {
		return err
	}
	if c.DryRun {
		a.showHeld(held)
		return nil
	}

	var retried, skipped atomic.Int64
	stopProgress := a.showProgress("retrying", int64(len(held)))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentRetries)
	for _, order := range slices.Backward(held) {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			defer a.advance(1)
			// Without Force the server itself refuses a rejected or cancelled
			// order, even one that became so after it was listed.
			_, err := a.Tickets.RetryTicket(groupCtx, &activev1.RetryTicketRequest{Id: order.TicketID})
			switch status.Code(err) {
			case codes.OK:
				retried.Add(1)
			case codes.FailedPrecondition:
				skipped.Add(1)
			default:
				return err
			}
			return nil
		})
	}
	err = cmp.Or(group.Wait(), ctx.Err())
	stopProgress()

	counts := struct {
		Matched int   `json:"matched"`
		Retried int64 `json:"retried"`
		Skipped int64 `json:"skipped"`
	}{len(held), retried.Load(), skipped.Load()}
	if a.json {
		a.printJSON(json.Marshal(counts))
	} else {
		a.printf("%d matched, %d retried, %d had moved on.", counts.Matched, counts.Retried, counts.Skipped)
	}
	return err
}

// find lists the orders to retry, each kind newest first.
//
// Since is not passed to the server, which filters by creation: attempts take
// about a day to run out, so an order that failed just now is an old one.
func (c *retryCommand) find(ctx context.Context, a app) (held []heldOrder, err error) {
	recent := func(at *timestamppb.Timestamp) bool { return !at.AsTime().Before(c.Since.time) }
	if c.Failed {
		request := &ordersv1.ListOrdersRequest{Account: c.Account, Status: ordersv1.Status_STATUS_FAILED, PageSize: largestPage}
		for order, err := range a.allOrders(ctx, request) {
			if err != nil {
				return nil, err
			}
			if recent(order.GetFinishTime()) {
				held = append(held, heldOrder{number(order.GetOrderId()), order.GetAccount(), order.GetTicketId(), order.GetReason()})
			}
		}
	}
	if c.Waiting {
		request := &activev1.ListTicketsRequest{
			Method: ordersv1.OrderService_Order_FullMethodName, Group: c.Account, State: activev1.State_STATE_RETRYING, PageSize: largestPage,
		}
		for ticket, err := range a.allTickets(ctx, request) {
			if err != nil {
				return nil, err
			}
			if last := lastAttempt(ticket); recent(last.GetEndTime()) {
				held = append(held, heldOrder{ticket.GetKey(), ticket.GetGroup(), ticket.GetId(), last.GetFailure().GetMessage()})
			}
		}
	}
	return held, nil
}

func lastAttempt(ticket *activev1.Ticket) *activev1.Attempt {
	if attempts := ticket.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

func (c *console) showHeld(held []heldOrder) {
	var rows table
	for _, order := range held {
		if c.json {
			c.printJSON(json.Marshal(order))
		} else {
			rows = append(rows, []string{order.OrderID, brief(order.Account), order.TicketID, brief(order.Reason)})
		}
	}
	if !c.json {
		c.printTable(rows.under("ORDER", "ACCOUNT", "TICKET", "REASON"))
		c.printf("%d would be retried.", len(held))
	}
}
