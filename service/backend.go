package service

import (
	"context"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// Backend does the real work on orders.
//
// Its methods run as handlers of package active: at least once, under the
// watchdog, and retried or failed for good according to an error's gRPC code.
// To reject an order, return a code such as FAILED_PRECONDITION; a plain error
// is retried. Deduplicate by the order's work id, and call
// [active.Heartbeat] during long work. Replies are kept up to 64 KiB.
//
// With a callback timeout, Fulfill may return [active.ErrDeferred]. The order then
// stays PROCESSING, without a worker, until CompleteOrder settles it.
type Backend interface {
	// Fulfill carries out an order and returns its receipt.
	Fulfill(context.Context, *ordersv1.OrderDetails) (receipt string, err error)
	// Details returns the current details of a confirmed order.
	Details(context.Context, *ordersv1.OrderDetails) (details string, err error)
}

// Undoer is a [Backend] that can take back a step which it was sent.
type Undoer interface {
	// Undo takes back the work that the order's UndoesWorkId names, if that was done, and makes
	// sure that it is never done later. To refuse, return a code such as FAILED_PRECONDITION.
	Undo(context.Context, *ordersv1.OrderDetails) (receipt string, err error)
}

// Default is the backend that logs and confirms every order, and has no details
// to add. Embed it in a backend that has a Fulfill of its own and no details.
type Default struct{}

// Fulfill logs the order.
func (Default) Fulfill(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	active.Logger(ctx).Info("order confirmed", "total", order.GetTotal(), "currency", order.GetCurrency())
	return "", nil
}

// Details returns nothing, so a lookup gives what is stored.
func (Default) Details(context.Context, *ordersv1.OrderDetails) (string, error) { return "", nil }
