package ctl

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type orderCommand struct {
	ID       orderID  `arg:"" help:"The order's id: positive, and unique over all accounts."`
	Account  string   `required:"" help:"Whose order it is."`
	Item     []item   `sep:"none" placeholder:"SKU:QUANTITY[:PRICE]" help:"An item, with its unit price in minor units such as cents. Repeatable."`
	Currency string   `placeholder:"CODE" help:"Three letters, such as EUR. Required with prices."`
	Metadata metadata `placeholder:"KEY=VALUE" help:"Passed to the backend. Repeatable."`
	Wait     bool     `help:"Wait for the final status, and exit by it."`
}

func (c *orderCommand) Run(ctx context.Context, a app) error {
	request := &ordersv1.OrderRequest{OrderId: int64(c.ID), Account: c.Account, Currency: c.Currency, Metadata: c.Metadata}
	for _, item := range c.Item {
		request.Items = append(request.Items, &ordersv1.Item{Sku: item.sku, Quantity: item.quantity, UnitPrice: item.price})
	}
	future, err := a.Order(ctx, request)
	if err != nil {
		return err
	}
	if !c.Wait {
		a.acknowledge(ctx, c.ID, future.ID())
		return nil
	}
	if _, err := follow(ctx, future, a.progressOf("order")); err != nil {
		return err
	}
	order, err := a.getOrder(ctx, c.ID)
	if err != nil {
		return err
	}
	a.showOrder(order)
	return verdict(order)
}

// acknowledge says where a stored order stands, since a repeat may have ended
// long ago. The order is safe whether or not it can be read back.
func (a app) acknowledge(ctx context.Context, id orderID, ticketID string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	order, err := a.getOrder(ctx, id)
	ended := verdict(order)
	switch {
	case a.json:
		a.printJSON(json.Marshal(struct {
			OrderID  orderID `json:"orderId,string"`
			TicketID string  `json:"ticketId"`
		}{id, ticketID}))
		if ended != nil {
			a.note("%v", ended)
		}
	case ended != nil:
		a.printf("Nothing is queued under ticket %s: %v", ticketID, ended)
	default:
		a.printf("Order %d is accepted, with ticket %s.", id, ticketID)
		if items := len(order.GetItems()); items > 0 {
			a.printf("Items: %d. Total: %s (minor units).", items, total(order))
		}
	}
	if err != nil {
		a.note("The order is stored, but could not be read back. See where it stands with: orderctl get %d", id)
	}
}

type findCommand struct {
	ID     orderID `arg:"" help:"The order's id."`
	NoWait bool    `help:"Print the lookup's ticket at once, for orderctl ticket watch."`
}

func (c *findCommand) Run(ctx context.Context, a app) error {
	if c.NoWait {
		ticket, err := a.Orders.FindOrderDetails(ctx, &ordersv1.FindOrderDetailsRequest{OrderId: int64(c.ID)})
		if err != nil {
			return err
		}
		a.show(ticket, table{{ticket.GetId()}})
		return nil
	}
	// A lookup only stands in line until the order is done. The progress worth
	// showing meanwhile is the order's.
	order, err := a.getOrder(ctx, c.ID)
	if err != nil {
		return err
	}
	if order.GetFinishTime() == nil {
		if _, err := follow(ctx, anyFuture(a, order.GetTicketId()), a.progressOf("order")); err != nil {
			return err
		}
	}
	lookup, err := a.Find(ctx, int64(c.ID))
	if err != nil {
		return err
	}
	last, err := follow(ctx, lookup, a.progressOf("lookup"))
	if err != nil {
		return err
	}
	if order, err = last.Result(); err != nil {
		a.note("The lookup gave no details. For the order as it is stored, run: orderctl get %d", c.ID)
		return err
	}
	a.showOrder(order)
	return verdict(order)
}

type getCommand struct {
	ID orderID `arg:"" help:"The order's id."`
}

func (c *getCommand) Run(ctx context.Context, a app) error {
	order, err := a.getOrder(ctx, c.ID)
	if err == nil {
		a.showOrder(order)
	}
	return err
}

func (a app) getOrder(ctx context.Context, id orderID) (*ordersv1.OrderDetails, error) {
	return a.Orders.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: int64(id)})
}

type cancelCommand struct {
	ID orderID `arg:"" help:"The order's id."`
}

func (c *cancelCommand) Run(ctx context.Context, a app) error {
	order, err := a.Orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: int64(c.ID)})
	if status.Code(err) == codes.FailedPrecondition {
		advice := fmt.Sprintf("See where it stands with: orderctl get %d", c.ID)
		if order, err := a.getOrder(ctx, c.ID); err == nil && order.GetFinishTime() != nil {
			advice = fmt.Sprintf("Order %d has ended as %s.", c.ID, word(order.GetStatus()))
		} else if err == nil {
			advice = "To stop further attempts, run: orderctl ticket cancel " + order.GetTicketId()
		}
		return &failure{exitConflict, status.Convert(err).Message(), advice}
	}
	if err == nil {
		a.showOrder(order)
	}
	return err
}

type orderFilter struct {
	Account string   `help:"Only this account's."`
	Status  *keyword `enum:"accepted,processing,confirmed,rejected,failed,cancelled" help:"Only with this status: ${enum}."`
	Since   moment   `placeholder:"WHEN" help:"Only those created since then: 2h, 2026-12-25 or an RFC 3339 time."`
}

func (f orderFilter) request(pageSize int32) *ordersv1.ListOrdersRequest {
	request := &ordersv1.ListOrdersRequest{Account: f.Account, Since: f.Since.timestamp(), PageSize: pageSize}
	if f.Status != nil {
		request.Status = ordersv1.Status(ordersv1.Status_value["STATUS_"+strings.ToUpper(string(*f.Status))])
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
