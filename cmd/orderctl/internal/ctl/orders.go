package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

type orderCommand struct {
	orderArgument
	Account string `required:"" help:"Whose order it is: a merchant, or a shop's customer."`
	contents
	Wait bool `help:"Wait for the final status, and exit by it."`
}

func (c *orderCommand) Run(ctx context.Context, a app) error {
	request := c.request(c.Number)
	request.Account = c.Account
	var isNew bool
	if !c.Wait {
		_, err := a.tryGetOrder(ctx, c.Number)
		isNew = status.Code(err) == codes.NotFound
	}
	future, err := a.Order(ctx, request)
	if status.Code(err) == codes.AlreadyExists && client.Reason(err) != orderErased && (c.StartTime.relative || c.ExpireTime.relative) {
		return advised(err, "A duration gives another time on every run, so this may be your own order. Compare with: "+commandFor("get", c.Number))
	} else if err != nil {
		return err
	}
	if !c.Wait {
		return a.acknowledge(ctx, c.Number, future.ID(), isNew)
	}
	if _, err := follow(ctx, future, a.progressOf("order")); err != nil {
		return err
	}
	order, err := a.getOrder(ctx, c.Number)
	return cmp.Or(a.showOrder(order, err), outcomeError(order))
}

// tryGetOrder is getOrder for a command that can do without the answer.
func (a app) tryGetOrder(ctx context.Context, name orderNumber) (*ordersv1.OrderDetails, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return a.getOrder(ctx, name)
}

// acknowledge says where a stored order stands, and fails if storing it achieved nothing:
// it came too late, or repeats one that has ended other than confirmed. A new order
// is not judged by the backend's answer, or the exit code would depend on a race with it.
func (a app) acknowledge(ctx context.Context, name orderNumber, ticketID string, isNew bool) (ended error) {
	order, err := a.tryGetOrder(ctx, name)
	if err == nil {
		name = numberOf(order) // The first spelling is the one that is kept.
	}
	if !isNew || expiredOnArrival(order) {
		ended = outcomeError(order)
	}
	switch {
	case a.json:
		id, _ := orderspec.OrderID(string(name))
		a.printJSON(json.Marshal(struct {
			OrderID     int64       `json:"orderId,string"`
			OrderNumber orderNumber `json:"orderNumber"`
			TicketID    string      `json:"ticketId"`
		}{id, name, ticketID}))
	case ended != nil:
		a.printf("Nothing is queued under ticket %s.", ticketID)
	default:
		a.printf("Order %s is accepted, with ticket %s.", name, ticketID)
		if order.GetWaitingFor() == activev1.Wait_WAIT_START_TIME {
			a.printf("It is scheduled for %s.", localTime(order.GetStartTime()))
		}
		if items := len(order.GetItems()); items > 0 {
			a.printf("Items: %d. Total: %s (minor units).", items, total(order))
		}
	}
	if err != nil {
		a.note("The order is stored, but could not be read back. See where it stands with: %s", commandFor("get", name))
	}
	return ended
}

type findCommand struct {
	orderArgument
	NoWait bool `help:"Print the lookup's ticket at once, for orderctl ticket watch."`
}

func (c *findCommand) Run(ctx context.Context, a app) error {
	if c.NoWait {
		ticket, err := a.Orders.FindOrderDetails(ctx, &ordersv1.FindOrderDetailsRequest{OrderNumber: string(c.Number)})
		if err != nil {
			return err
		}
		a.show(ticket, table{{ticket.GetId()}})
		return nil
	}
	// A lookup only stands in line until the order is done. The progress worth
	// showing meanwhile is the order's.
	order, err := a.getOrder(ctx, c.Number)
	if err != nil {
		return err
	}
	if order.GetFinishTime() == nil {
		if _, err := follow(ctx, anyFuture(a, order.GetTicketId()), a.progressOf("order")); err != nil {
			return err
		}
	}
	lookup, err := a.FindByNumber(ctx, string(c.Number))
	if err != nil {
		return err
	}
	last, err := follow(ctx, lookup, a.progressOf("lookup"))
	if err != nil {
		return err
	}
	if order, err = last.Result(); err != nil {
		a.note("The lookup gave no details. For the order as it is stored, run: %s", commandFor("get", c.Number))
	}
	return cmp.Or(a.showOrder(order, err), outcomeError(order))
}

type getCommand struct{ orderArgument }

func (c *getCommand) Run(ctx context.Context, a app) error {
	return a.showOrder(a.getOrder(ctx, c.Number))
}

func (a app) getOrder(ctx context.Context, name orderNumber) (*ordersv1.OrderDetails, error) {
	return a.Orders.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderNumber: string(name)})
}

type orderFilter struct {
	Account       string   `help:"Only this account's."`
	Customer      string   `help:"Only this customer's, in any letter case."`
	Backend       string   `placeholder:"NAME" help:"Only the unfinished ones that are at this backend."`
	WaitingFor    *keyword `enum:"start-time,retry,callback" placeholder:"WHAT" help:"Only the scheduled, retrying or awaiting ones: ${enum}."`
	Status        *keyword `enum:"accepted,processing,confirmed,rejected,failed,cancelled" help:"Only with this status: ${enum}."`
	Since         moment   `placeholder:"WHEN" help:"Only those created since then: 2h, 1d, today, yesterday, 2026-12-25 or an RFC 3339 time."`
	Until         moment   `placeholder:"WHEN" help:"Only those created before then. A day means its start."`
	FinishedSince moment   `placeholder:"WHEN" help:"Only those that finished since then."`
	FinishedUntil moment   `placeholder:"WHEN" help:"Only those that finished before then."`
}

// Validate refuses a range that nothing can be in, such as from a day until the same day.
func (f orderFilter) Validate() error {
	const advice = "a day means its start, so one day's orders are those from that day until the next"
	switch {
	case f.Until.notAfter(f.Since):
		return errors.New("--until must be after --since; " + advice)
	case f.FinishedUntil.notAfter(f.FinishedSince):
		return errors.New("--finished-until must be after --finished-since; " + advice)
	}
	return nil
}

func (f orderFilter) request(pageSize int32) *ordersv1.ListOrdersRequest {
	request := &ordersv1.ListOrdersRequest{
		Account: f.Account, Backend: f.Backend, Since: f.Since.timestamp(), Until: f.Until.timestamp(),
		FinishedSince: f.FinishedSince.timestamp(), FinishedUntil: f.FinishedUntil.timestamp(), PageSize: pageSize,
		Status:     ordersv1.Status(f.Status.in(ordersv1.Status_value, "STATUS_")),
		WaitingFor: activev1.Wait(f.WaitingFor.in(activev1.Wait_value, "WAIT_")),
	}
	if f.Customer != "" {
		request.Customer = &f.Customer
	}
	return request
}

type listCommand struct {
	orderFilter
	listing
}

func (c *listCommand) Run(ctx context.Context, a app) error {
	return printList(a.console, a.allOrders(ctx, c.request(c.pageSize())), c.Limit, orderHeading, orderRow)
}
