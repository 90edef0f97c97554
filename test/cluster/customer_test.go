//go:build integration

package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/cluster/history"
)

// A customer has one order, and notes in the load's history what it is told.
type customer struct {
	*load
	id      int64
	account string
	dice    *rand.Rand
}

func (l *load) serve(ctx context.Context, id int64) error {
	// Far longer than any run of faults holds a call up: past this it is wedged.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	return l.visit(customer{l, id, fmt.Sprint("account-", id%1000), rand.New(rand.NewPCG(l.seed, uint64(id)))}, ctx)
}

// visitWithoutSteps places an order. Most customers leave at once; the seed picks those who
// go on to repeat it, cancel it, retry it, look it up, erase it or contest it.
func (c customer) visitWithoutSteps(ctx context.Context) error {
	kind := c.dice.IntN(100)
	switch {
	case kind < 5:
		c.account = history.TurnedAway + c.account
	case kind >= 80 && kind < 85:
		return c.batchAndErase(ctx)
	case kind >= 85:
		return c.contest(ctx)
	}
	order, err := c.order(ctx, c.request())
	switch {
	case err != nil:
		return err
	case kind < 5:
		c.hesitate()
		return c.cancelTicket(ctx, order)
	case kind < 10:
		return c.cancelTicket(ctx, order)
	case kind < 15:
		return c.cancelOrder(ctx, order)
	case kind < 20:
		_, err = c.order(ctx, c.request())
		return err
	case kind < 30:
		return c.lookUp(ctx, order)
	default:
		return nil
	}
}

// hesitate puts a customer's next request up to two seconds after the last.
// Without it, hardly any would have the first answered before a fault and send
// the second during it.
func (c customer) hesitate() { time.Sleep(c.someTime()) }

func (c customer) someTime() time.Duration {
	return time.Duration(c.dice.Int64N(int64(2 * time.Second)))
}

func (c customer) request() *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{
		OrderId:  c.id,
		Account:  c.account,
		Items:    []*ordersv1.Item{{Sku: "tea", Quantity: history.Quantity, UnitPrice: 1299}},
		Currency: "EUR",
	}
}

func (c customer) order(ctx context.Context, request *ordersv1.OrderRequest) (history.Call, error) {
	future, err := c.client.Order(ctx, request)
	if err != nil {
		return history.Call{}, err
	}
	call := history.Call{Method: history.Order, Key: fmt.Sprint(c.id), Ticket: future.ID()}
	c.acknowledged(call)
	return call, nil
}

// batchAndErase sends its order twice in one batch, and erases it as soon as it has finished.
func (c customer) batchAndErase(ctx context.Context) error {
	results, err := c.client.OrderBatch(ctx, []*ordersv1.OrderRequest{c.request(), c.request()})
	for _, result := range results {
		if result.Err != nil {
			return result.Err
		}
		c.acknowledged(history.Call{Method: history.Order, Key: fmt.Sprint(c.id), Ticket: result.Future.ID()})
	}
	if err != nil {
		return err
	}
	for {
		c.hesitate()
		if order, err := c.client.Orders.EraseOrder(ctx, &ordersv1.EraseOrderRequest{OrderId: c.id}); err == nil {
			c.erased(order.TicketId)
			return nil
		} else if status.Code(err) != codes.FailedPrecondition {
			return err
		}
	}
}

// cancelOrder comes in time only while orders wait for workers, as after a fault.
func (c customer) cancelOrder(ctx context.Context, order history.Call) error {
	_, err := c.client.Orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: c.id})
	if status.Code(err) == codes.FailedPrecondition {
		return nil
	}
	order.Cancelled, order.Withdrawn = true, err == nil
	c.acknowledged(order)
	return err
}

// cancelTicket follows the order to its end. Half of those who stopped it then want it after all.
func (c customer) cancelTicket(ctx context.Context, order history.Call) error {
	order.Cancelled = true
	c.acknowledged(order)
	answer, err := c.client.Tickets.CancelTicket(ctx, &activev1.CancelTicketRequest{Id: order.Ticket})
	if err != nil {
		return err
	}
	c.cancelled(answer)
	ended, err := c.watch(ctx, order.Ticket)
	if err != nil || ended.State == activev1.State_STATE_SUCCEEDED || c.dice.IntN(2) == 0 {
		return err
	}
	c.hesitate()
	return c.retry(ctx, ended)
}

// retry asks until it gets an answer, since the client never repeats RetryTicket by itself.
func (c customer) retry(ctx context.Context, ended *activev1.Ticket) error {
	for began, repeat := time.Now(), false; ; repeat = true {
		answer, err := c.client.Tickets.RetryTicket(ctx, &activev1.RetryTicketRequest{Id: ended.Id, Force: true})
		switch code := status.Code(err); {
		case code == codes.Unavailable:
			time.Sleep(100 * time.Millisecond)
		case code == codes.OK && !repeat:
			c.retried(history.Retry{Ended: ended, Answer: answer})
			_, err := c.watch(ctx, ended.Id)
			return err
		case code == codes.OK, code == codes.FailedPrecondition && repeat:
			// An unanswered request may yet reopen the call, so a watch could not tell its last state.
			c.retried(history.Retry{Ended: ended, Answer: answer, Repeated: true})
			return nil
		default:
			return fmt.Errorf("retrying %s for %v: %w", ended.Id, time.Since(began), err)
		}
	}
}

// lookUp puts two lookups in line behind an order, and follows all three.
func (c customer) lookUp(ctx context.Context, order history.Call) error {
	tickets := []string{order.Ticket}
	for range 2 {
		future, err := c.client.Find(ctx, c.id)
		if err != nil {
			return err
		}
		c.acknowledged(history.Call{Method: history.Lookup, Key: order.Key, Ticket: future.ID()})
		tickets = append(tickets, future.ID())
	}
	for _, ticket := range tickets {
		if _, err := c.watch(ctx, ticket); err != nil {
			return err
		}
	}
	return nil
}

// watch follows a ticket, and returns its final state.
func (c customer) watch(ctx context.Context, ticket string) (last *activev1.Ticket, err error) {
	// Only the tickets are read, so the type of the result does not matter.
	for update, err := range client.Follow[*ordersv1.OrderDetails](c.client, ticket).Updates(ctx) {
		if err != nil {
			return nil, fmt.Errorf("watching %s, last seen as {%v}: %w", ticket, last, err)
		}
		last = update.Ticket
		c.saw(last)
	}
	return last, nil
}
