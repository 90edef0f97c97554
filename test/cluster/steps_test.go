//go:build integration

package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/cluster/history"
)

// checkSteps gives a stack that is at rest three steps, harms it again, and checks the backends' books.
func (s *stack) checkSteps(l *load, blows []blow, witness string) {
	t, since := s.t, timestamppb.Now()
	s.set("ORDERD_BACKENDS", "/steps.yml")
	s.compose(append([]string{"up", "--detach", "--no-deps", "--force-recreate"}, replicas...)...)
	s.awaitHealthy(replicas...)

	l.visit, l.rate = customer.visitWithSteps, max(l.rate/2, 1)
	feed := s.harm(l, blows, l.begun.Load()+*stepOrders)
	var record history.Steps
	testimony(t, witness+"/books", &record)
	record.Feed, record.Visits, record.Orders = feed, l.visits, orders(t, l.client, since)
	violations := record.Check()
	t.Logf("with steps: %d orders, %d events, %d violations", len(record.Orders), len(record.Feed), len(violations))
	for _, violation := range violations[:min(len(violations), 20)] {
		t.Error(violation)
	}

	undone := func(status ordersv1.Status, reason string) int {
		return count(record.Orders, func(order *ordersv1.OrderDetails) bool {
			return order.Status == status && strings.HasPrefix(order.Reason, reason) &&
				slices.ContainsFunc(order.Steps, func(step *ordersv1.Step) bool { return step.State == ordersv1.StepState_STEP_STATE_UNDONE })
		})
	}
	for what, times := range map[string]int{
		"undone after a rejection": undone(ordersv1.Status_STATUS_REJECTED, ""),
		"undone after a cancel":    undone(ordersv1.Status_STATUS_CANCELLED, "cancelled"),
		"undone after its expiry":  undone(ordersv1.Status_STATUS_CANCELLED, "expired"),
		"kept by a backend":        count(record.Visits, func(v history.Visit) bool { return history.Refused(record.Books[v.OrderID]) }),
		"reopened":                 count(record.Visits, func(v history.Visit) bool { return v.Retried }),
	} {
		if t.Logf("%d orders were %s", times, what); times == 0 {
			t.Errorf("no order was %s", what)
		}
	}
	for mishap, wanted := range map[history.Mishap]bool{history.Died: true, history.Replaced: true, history.AnsweredLate: true, history.HeldTwice: false} {
		times := record.Mishaps[mishap]
		if t.Logf("%d times, a fetcher %s", times, mishap); (times > 0) != wanted {
			t.Errorf("a fetcher %s: got %v, want %v", mishap, times > 0, wanted)
		}
	}
}

// visitWithSteps places an order. The seed picks the customers who cancel it, let it expire or reopen it.
func (c customer) visitWithSteps(ctx context.Context) (err error) {
	kind := c.dice.IntN(10)
	switch {
	case kind == 0:
		c.account = history.Packed + c.account
	case kind < 6:
		c.account = history.Slow + c.account
	}
	request := c.request()
	if kind == 1 {
		request.ExpireTime = timestamppb.New(time.Now().Add(c.someTime()))
	}
	future, err := c.client.Order(ctx, request)
	if err != nil {
		return err
	}
	visit := history.Visit{OrderID: c.id, Ticket: future.ID(), Forced: kind == 2}
	if kind < 6 && kind != 1 {
		c.hesitate()
		_, err = c.client.Orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: c.id, Force: visit.Forced})
		if visit.Cancelled = err == nil; status.Code(err) == codes.FailedPrecondition {
			err = nil
		}
	}
	if err == nil && (kind == 3 || kind == 6) {
		visit.Retried, err = c.reopen(ctx, visit.Ticket)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.visits = append(c.visits, visit)
	return err
}

// reopen waits for an order to end, and asks once to have it reopened unless it was confirmed.
func (c customer) reopen(ctx context.Context, ticket string) (asked bool, _ error) {
	for update, err := range client.Follow[*ordersv1.OrderDetails](c.client, ticket).Updates(ctx) {
		if err != nil {
			return false, fmt.Errorf("watching %s: %w", ticket, err)
		}
		asked = update.Ticket.State != activev1.State_STATE_SUCCEEDED
	}
	if !asked {
		return false, nil
	}
	_, err := c.client.Tickets.RetryTicket(ctx, &activev1.RetryTicketRequest{Id: ticket, Force: true})
	if status.Code(err) == codes.Unavailable {
		err = nil
	}
	return true, err
}
