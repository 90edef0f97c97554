package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

type retryCommand struct {
	Failed  bool   `help:"Queue again the orders whose attempts ran out. Never a rejected, cancelled, expired or erased one."`
	Waiting bool   `help:"Make due now the orders that wait for their next attempt."`
	Since   moment `placeholder:"WHEN" help:"Only those whose last attempt failed since then: 2h, 2026-12-25 or an RFC 3339 time."`
	Account string `help:"Only this account's."`
	DryRun  bool   `help:"List the orders and change nothing."`
	auditReason
}

func (c *retryCommand) Validate() error {
	if !c.Failed && !c.Waiting {
		return errors.New("say which orders: --failed, --waiting or both")
	}
	return nil
}

// A retryTarget is an order that an outage has held up, or an order's undelivered notification.
type retryTarget struct {
	OrderID     int64       `json:"orderId,string"`
	OrderNumber orderNumber `json:"orderNumber"`
	Account     string      `json:"account"`
	TicketID    string      `json:"ticketId"`
	Reason      string      `json:"reason"`

	// expired goes by this machine's clock, so only a dry run relies on it.
	expired bool
}

func retryTargetOf(ticket *activev1.Ticket) retryTarget {
	id, _ := orderspec.OrderID(ticket.GetKey())
	return retryTarget{
		OrderID: id, OrderNumber: orderNumber(ticket.GetKey()), Account: ticket.GetGroup(),
		TicketID: ticket.GetId(), Reason: lastAttempt(ticket).GetFailure().GetMessage(),
	}
}

func (c *retryCommand) Run(ctx context.Context, a app) error {
	// The list is complete before anything changes, so an order that fails again
	// at once is not met twice.
	targets, err := c.find(ctx, a)
	if err != nil {
		return err
	}
	if c.DryRun {
		a.showRetryTargets(targets)
		return nil
	}
	return a.retryAll(ctx, targets, c.Reason)
}

// retryAll retries a list from its end, where the oldest are, and prints the counts.
func (a app) retryAll(ctx context.Context, targets []retryTarget, reason string) error {
	var retried, movedOn, expired atomic.Int64
	slices.Reverse(targets)
	err := inParallel(ctx, a.console, "retrying", targets, func(ctx context.Context, order retryTarget) error {
		// Without Force the server itself refuses a rejected or cancelled
		// order, even one that became so after it was listed.
		switch _, err := a.Tickets.RetryTicket(ctx, &activev1.RetryTicketRequest{Id: order.TicketID, Reason: reason}); {
		case err == nil:
			retried.Add(1)
		case client.Reason(err) == fault.Expired:
			expired.Add(1)
			a.noteExpired(order)
		case status.Code(err) == codes.FailedPrecondition:
			movedOn.Add(1)
		default:
			return err
		}
		return nil
	})

	counts := struct {
		Matched int   `json:"matched"`
		Retried int64 `json:"retried"`
		Skipped int64 `json:"skipped"`
		Expired int64 `json:"expired,omitempty"` // These are among the skipped.
	}{len(targets), retried.Load(), movedOn.Load() + expired.Load(), expired.Load()}
	var skipped string
	if counts.Expired > 0 {
		skipped = fmt.Sprintf(", %d skipped as expired", counts.Expired)
	}
	a.showCounts(counts, "%d matched, %d retried, %d had moved on%s.", counts.Matched, counts.Retried, movedOn.Load(), skipped)
	return err
}

func (c *console) noteExpired(order retryTarget) {
	c.note("Order %s has expired, and is skipped. %s", order.OrderNumber, adviceToExtend(order.OrderNumber))
}

// concurrentChanges is enough for the server to share its commits among them.
const concurrentChanges = 32

// inParallel does a job for each entry under a progress bar, and stops at the first error.
func inParallel[T any](ctx context.Context, c *console, label string, entries []T, do func(context.Context, T) error) error {
	defer c.showProgress(label, int64(len(entries)))()
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentChanges)
	for _, entry := range entries {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			defer c.advance(1)
			return do(groupCtx, entry)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// find lists the orders to retry, each kind newest first.
//
// Since is not passed to the server, which filters by creation: attempts take
// about a day to run out, so an order that failed just now is an old one.
func (c *retryCommand) find(ctx context.Context, a app) (targets []retryTarget, err error) {
	recent := func(at *timestamppb.Timestamp) bool { return !at.AsTime().Before(c.Since.time) }
	if c.Failed {
		request := &ordersv1.ListOrdersRequest{Account: c.Account, Status: ordersv1.Status_STATUS_FAILED, PageSize: largestPage}
		for order, err := range a.allOrders(ctx, request) {
			if err != nil {
				return nil, err
			}
			if recent(order.GetFinishTime()) && !order.GetErased() {
				targets = append(targets, retryTarget{
					OrderID: order.GetOrderId(), OrderNumber: numberOf(order), Account: order.GetAccount(),
					TicketID: order.GetTicketId(), Reason: order.GetReason(), expired: expiredBy(order, time.Now()),
				})
			}
		}
	}
	if c.Waiting {
		request := &activev1.ListTicketsRequest{
			Method: orderMethod, Group: c.Account, State: activev1.State_STATE_RETRYING, PageSize: largestPage,
		}
		for ticket, err := range a.allTickets(ctx, request) {
			if err != nil {
				return nil, err
			}
			if recent(lastAttempt(ticket).GetEndTime()) {
				targets = append(targets, retryTargetOf(ticket))
			}
		}
	}
	return targets, nil
}

func expiredBy(order *ordersv1.OrderDetails, at time.Time) bool {
	return order.GetExpireTime() != nil && at.After(order.GetExpireTime().AsTime())
}

func expiredOnArrival(order *ordersv1.OrderDetails) bool {
	return order.GetStatus() == ordersv1.Status_STATUS_CANCELLED && expiredBy(order, order.GetCreateTime().AsTime())
}

func lastAttempt(ticket *activev1.Ticket) *activev1.Attempt {
	if attempts := ticket.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

func (c *console) showRetryTargets(targets []retryTarget) {
	var rows table
	for _, order := range targets {
		switch {
		case order.expired:
			c.noteExpired(order)
		case c.json:
			c.printJSON(json.Marshal(order))
		default:
			rows = append(rows, []string{string(order.OrderNumber), shorten(order.Account), order.TicketID, gist(order.Reason)})
		}
	}
	if !c.json {
		c.printTable(rows.under("ORDER", "ACCOUNT", "TICKET", "REASON"))
		c.printf("%d would be retried.", len(rows))
	}
}
