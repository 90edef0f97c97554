//go:build integration

package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/cluster/history"
)

const (
	ordersPerSecond = 200
	maxCustomers    = 2000
)

// A load is a stream of customers with one order each, who note what they are told.
type load struct {
	client *client.Client
	seed   uint64
	begun  atomic.Int64

	mu        sync.Mutex
	calls     []history.Call
	sightings []*activev1.Ticket
}

// run sends customers until enough returns true, and waits for them. Their
// client retries, so any error that reaches one of them fails the run.
func (l *load) run(ctx context.Context, enough func() bool) error {
	customers, ctx := errgroup.WithContext(ctx)
	customers.SetLimit(maxCustomers)
	const batch = 10
	pace := time.Tick(batch * time.Second / ordersPerSecond)
	for !enough() && ctx.Err() == nil {
		<-pace
		for range batch {
			id := l.begun.Add(1)
			customers.Go(func() error {
				if err := l.visit(ctx, id); err != nil {
					return fmt.Errorf("order %d: %w", id, err)
				}
				return nil
			})
		}
	}
	return customers.Wait()
}

// visit places an order. Most customers leave at once; the seed picks those who
// go on to repeat it, cancel it or look it up.
func (l *load) visit(ctx context.Context, id int64) error {
	// Far longer than any run of faults holds a call up: past this it is wedged.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	order, err := l.order(ctx, id)
	if err != nil {
		return err
	}
	switch n := rand.New(rand.NewPCG(l.seed, uint64(id))).IntN(100); {
	case n < 5:
		_, err = l.order(ctx, id)
		return err
	case n < 10:
		return l.cancel(ctx, order)
	case n < 20:
		return l.lookUp(ctx, order, id)
	default:
		return nil
	}
}

func (l *load) order(ctx context.Context, id int64) (history.Call, error) {
	future, err := l.client.Order(ctx, &ordersv1.OrderRequest{
		OrderId:  id,
		Account:  fmt.Sprint("account-", id%1000),
		Items:    []*ordersv1.Item{{Sku: "tea", Quantity: 2, UnitPrice: 1299}},
		Currency: "EUR",
	})
	if err != nil {
		return history.Call{}, err
	}
	call := history.Call{Method: history.Order, Key: fmt.Sprint(id), Ticket: future.ID()}
	l.acknowledged(call)
	return call, nil
}

func (l *load) cancel(ctx context.Context, order history.Call) error {
	order.Cancelled = true
	l.acknowledged(order)
	ticket, err := l.client.Tickets.CancelTicket(ctx, &activev1.CancelTicketRequest{Id: order.Ticket})
	if err != nil {
		return err
	}
	l.saw(ticket)
	return l.watch(ctx, order.Ticket)
}

// lookUp puts two lookups in line behind an order, and follows all three.
func (l *load) lookUp(ctx context.Context, order history.Call, id int64) error {
	tickets := []string{order.Ticket}
	for range 2 {
		future, err := l.client.Find(ctx, id)
		if err != nil {
			return err
		}
		l.acknowledged(history.Call{Method: history.Lookup, Key: order.Key, Ticket: future.ID()})
		tickets = append(tickets, future.ID())
	}
	for _, ticket := range tickets {
		if err := l.watch(ctx, ticket); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) watch(ctx context.Context, ticket string) error {
	// Only the tickets are read, so the type of the result does not matter.
	for update, err := range client.Follow[*ordersv1.OrderDetails](l.client, ticket).Updates(ctx) {
		if err != nil {
			return fmt.Errorf("watching %s: %w", ticket, err)
		}
		l.saw(update.Ticket)
	}
	return nil
}

func (l *load) acknowledged(call history.Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call)
}

func (l *load) saw(ticket *activev1.Ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sightings = append(l.sightings, ticket)
}
