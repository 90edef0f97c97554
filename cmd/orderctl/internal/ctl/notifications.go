package ctl

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

type notificationsCommand struct {
	List   notificationsListCommand   `cmd:"" default:"withargs" help:"List the undelivered ones, newest first. Plain \"notifications\" does the same."`
	Retry  notificationsRetryCommand  `cmd:"" help:"Make due now those that wait for their next attempt."`
	Cancel notificationsCancelCommand `cmd:"" help:"Give up on undelivered ones. Their events stay in the feed."`
}

// undelivered holds the states of a notification that is neither delivered nor cancelled.
var undelivered = []activev1.State{activev1.State_STATE_QUEUED, activev1.State_STATE_RETRYING, activev1.State_STATE_RUNNING}

type notificationFilter struct {
	Order   orderNumber `placeholder:"ID" help:"Only this order's."`
	Account string      `help:"Only this account's."`
}

// find returns the tickets of the notifications in some states, newest first. It
// reads no more of each state than a list with that limit could show.
func (f notificationFilter) find(ctx context.Context, a app, limit listing, states ...activev1.State) ([]*activev1.Ticket, error) {
	found := map[string]*activev1.Ticket{} // By id, since a ticket may change its state between two lists.
	for _, state := range states {
		request := &activev1.ListTicketsRequest{
			Method: orderspec.NotificationMethod, Key: orderspec.KeyOfNumber(string(f.Order)), Group: f.Account, State: state, PageSize: limit.pageSize(),
		}
		var count uint
		for ticket, err := range a.allTickets(ctx, request) {
			if err != nil {
				return nil, err
			}
			found[ticket.GetId()] = ticket
			if count++; limit.Limit > 0 && count > limit.Limit {
				break
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(x, y *activev1.Ticket) int {
		return cmp.Or(y.GetCreateTime().AsTime().Compare(x.GetCreateTime().AsTime()), cmp.Compare(y.GetId(), x.GetId()))
	}), nil
}

type notificationsListCommand struct {
	notificationFilter
	listing
}

func (c *notificationsListCommand) Run(ctx context.Context, a app) error {
	tickets, err := c.find(ctx, a, c.listing, undelivered...)
	onePage := pages(func(string) ([]*activev1.Ticket, string, error) { return tickets, "", err })
	return printList(a.console, onePage, c.Limit, notificationHeading, notificationRow)
}

var notificationHeading = []string{"TICKET", "ORDER", "ACCOUNT", "STATE", "ATTEMPTS", "CREATED", "WAITING FOR", "LAST FAILURE"}

func notificationRow(ticket *activev1.Ticket) []string {
	wait := waitingFor(ticket.GetWaitingFor())
	if ticket.GetWaitingFor() == activev1.Wait_WAIT_BACKEND {
		wait = "a server with --notify-url"
	}
	return []string{
		ticket.GetId(), ticket.GetKey(), shorten(ticket.GetGroup()), enumText(ticket.GetState()), number(ticket.GetAttemptCount()),
		localTime(ticket.GetCreateTime()), wait, gist(lastAttempt(ticket).GetFailure().GetMessage()),
	}
}

type notificationsRetryCommand struct {
	notificationFilter
	auditReason
}

func (c *notificationsRetryCommand) Run(ctx context.Context, a app) error {
	tickets, err := c.find(ctx, a, listing{}, activev1.State_STATE_RETRYING)
	if err != nil {
		return err
	}
	targets := make([]retryTarget, len(tickets))
	for i, ticket := range tickets {
		targets[i] = retryTargetOf(ticket)
	}
	return a.retryAll(ctx, targets, c.Reason)
}

type notificationsCancelCommand struct {
	notificationFilter
	All bool `help:"Cancel every undelivered notification."`
}

func (c *notificationsCancelCommand) Validate() error {
	if filtered := c.notificationFilter != (notificationFilter{}); filtered == c.All {
		return errors.New("say which notifications: either --order or --account, or else --all")
	}
	return nil
}

func (c *notificationsCancelCommand) Run(ctx context.Context, a app) error {
	tickets, err := c.find(ctx, a, listing{}, undelivered...)
	if err != nil {
		return err
	}
	// Cancelling a notification lets the next one of its order start. So each order's
	// are cancelled one after another, the newest first.
	byOrder := map[string][]string{}
	for _, ticket := range tickets {
		byOrder[ticket.GetKey()] = append(byOrder[ticket.GetKey()], ticket.GetId())
	}
	var cancelled, stopping atomic.Int64
	err = inParallel(ctx, a.console, "cancelling", slices.Collect(maps.Values(byOrder)), func(ctx context.Context, ids []string) error {
		for _, id := range ids {
			switch ticket, err := a.Tickets.CancelTicket(ctx, &activev1.CancelTicketRequest{Id: id}); {
			case err != nil:
				return err
			case ticket.GetState() == activev1.State_STATE_CANCELLED:
				cancelled.Add(1)
			case ticket.GetState() == activev1.State_STATE_RUNNING:
				stopping.Add(1)
			}
		}
		return nil
	})

	counts := struct {
		Matched   int   `json:"matched"`
		Cancelled int64 `json:"cancelled"`
		Stopping  int64 `json:"stopping"`
	}{len(tickets), cancelled.Load(), stopping.Load()}
	a.showCounts(counts, "%d matched, %d cancelled, %d being sent and asked to stop.", counts.Matched, counts.Cancelled, counts.Stopping)
	return err
}
