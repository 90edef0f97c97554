package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"time"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/cluster/history"
)

// fetch does the work of the backend "stock" for ever, through both replicas.
func (b *bookkeeper) fetch() {
	log.Fatal(b.orderd.Work(context.Background(), client.Worker{Backend: "stock", Concurrency: 100, Handle: b.handle}))
}

// handle lets some holders die or freeze. ErrDeferred does that, since it ends the heartbeats without an answer.
func (b *bookkeeper) handle(ctx context.Context, fetched *ordersv1.Work) (receipt string, _ error) {
	order := fetched.GetData()
	w := work{order.GetOrderId(), order.GetAccount(), order.GetStep(), order.GetWorkId(), order.GetUndoesWorkId()}
	b.mu.Lock()
	previous := b.holders[w.WorkID]
	b.holders[w.WorkID] = order.GetAttemptCount()
	fate := b.dice.IntN(50)
	b.mu.Unlock()

	if 0 < previous && previous < order.GetAttemptCount() { // The previous holder wakes at the worst moment.
		b.count(history.Replaced)
		stale := &ordersv1.HeartbeatOrderRequest{OrderId: w.OrderID, WorkId: w.WorkID, AttemptCount: previous}
		if _, err := b.orderd.Orders.HeartbeatOrder(ctx, stale); err == nil {
			b.count(history.HeldTwice)
		}
	}
	switch fate {
	case 0: // It dies before it has done anything.
		b.count(history.Died)
		return "", client.ErrDeferred
	case 1: // It freezes, and does the work when it wakes.
		go b.answerLate(order, func() int { return b.perform(w, pastWatchdog) })
		return "", client.ErrDeferred
	case 2: // It freezes between the work and the answer.
		go b.answerLate(order, func() int {
			defer time.Sleep(pastWatchdog)
			return b.perform(w, 0)
		})
		return "", client.ErrDeferred
	}
	switch b.perform(w, b.delay(w)) {
	case http.StatusOK:
		return "", nil
	case http.StatusUnprocessableEntity:
		return "", client.Rejection("no")
	case http.StatusAccepted: // It dies between the work and the answer.
		b.count(history.Died)
		return "", client.ErrDeferred
	default:
		return "", errors.New("out of order")
	}
}

// answerLate goes on after slowWork as if the work were still its own.
func (b *bookkeeper) answerLate(order *ordersv1.OrderDetails, slowWork func() (status int)) {
	answer := &ordersv1.CompleteOrderRequest{OrderId: order.GetOrderId(), WorkId: order.GetWorkId(), AttemptCount: order.GetAttemptCount()}
	switch slowWork() {
	case http.StatusOK:
		answer.Answer = &ordersv1.CompleteOrderRequest_Receipt{}
	case http.StatusUnprocessableEntity:
		answer.Answer = &ordersv1.CompleteOrderRequest_Rejection{Rejection: "no"}
	default:
		answer.Answer = &ordersv1.CompleteOrderRequest_Failure{Failure: "out of order"}
	}
	if _, err := b.orderd.Orders.CompleteOrder(context.Background(), answer); err == nil {
		b.count(history.AnsweredLate)
	}
}

func (b *bookkeeper) count(mishap history.Mishap) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mishaps[mishap]++
}
