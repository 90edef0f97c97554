package main

import (
	"context"
	"log"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// A warehouse takes longer over an order than a request can stay open, so it
// calls orderd back. A real one takes hours, and has a queue in place of a goroutine.
type warehouse struct {
	orderd  ordersv1.OrderServiceClient
	packing time.Duration
}

// pack sends a heartbeat and takes its time. Work that outlasts orderd's
// --callback-timeout must send heartbeats more often than that.
func (w *warehouse) pack(o order) {
	_, err := w.orderd.HeartbeatOrder(context.Background(), &ordersv1.HeartbeatOrderRequest{
		OrderNumber: o.Number, WorkId: o.WorkID, Progress: "crating the piano",
	})
	if err != nil {
		log.Printf("order %q: the heartbeat failed: %v", o.Number, err)
	}
	time.Sleep(w.packing)
}

// callBack confirms an order. The client rides out a restart of orderd. A callback
// that is lost all the same only delays the order, since orderd sends it again
// after --callback-timeout and then gets the stored answer.
func (w *warehouse) callBack(o order, receipt string) {
	_, err := w.orderd.CompleteOrder(context.Background(), &ordersv1.CompleteOrderRequest{
		OrderNumber: o.Number,
		Answer:      &ordersv1.CompleteOrderRequest_Receipt{Receipt: receipt},
		// With these, orderd refuses an answer to other work, or to contents that it has replaced.
		WorkId:     o.WorkID,
		AmendCount: &o.AmendCount,
	})
	if err != nil {
		log.Printf("ALERT: order %q has shipped as %s, but the callback failed: %v", o.Number, receipt, err)
		return
	}
	log.Printf("order %q: called back with %s", o.Number, receipt)
}
