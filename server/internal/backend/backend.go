// Package backend hands orders, lookups and notifications to a shop's own code: a webhook,
// a command, a gRPC service or a Go value.
//
// Only an explicit refusal rejects an order. Every other failure is retried,
// because a wrong secret or a half-finished deploy says nothing about the
// order. Nothing here limits how long an answer may take: the watchdog does,
// by cancelling the attempt's context.
package backend

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/event"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/service"
)

// Config mirrors the flags of the same names, which its errors cite.
type Config struct {
	FulfillURL, FulfillCommand string
	DetailsURL, DetailsCommand string
	NotifyURL                  string
	// Callbacks lets a fulfilment backend answer 202 to say that it will call back.
	Callbacks bool
	// Secrets sign every webhook request, each with a signature of its own.
	Secrets []string
	// Workers is how many connections to a webhook are kept alive.
	Workers int
	// StrictReplies retries a page, a 402 or 422, and a 202 that nobody waits on,
	// unless the answer's Orderd-Verdict header shows that the backend meant it.
	StrictReplies bool
	// Store is where the orders are kept. Commands do not inherit its password.
	Store  string
	Logger *slog.Logger

	idleTimeout time.Duration // replaces defaultIdleTimeout in tests
}

// Backend is a [service.Backend] and a [service.Undoer] that sends each order to the
// backend that it is at, and lookups and notifications where its Config says.
type Backend struct {
	config    Config
	keys      Keyring  // those of the flags
	inherited []string // the environment of commands

	fulfill, details, notify Destination // those of the flags
	named                    atomic.Pointer[map[string]Destination]
}

// A Destination takes one event, and returns the reply to it.
type Destination interface {
	deliver(ctx context.Context, e event.Event) (reply string, err error)
	// close closes the connections that were kept alive. Left alone, they close after a short idleness.
	close()
}

// New checks all of config that can be checked without sending an order. A
// method that has neither a URL nor a command goes to fallback.
func New(config Config, fallback service.Backend) (b *Backend, err error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.idleTimeout = cmp.Or(config.idleTimeout, defaultIdleTimeout)
	b = &Backend{config: config, inherited: inheritedEnvironment(config.Store)}
	if b.keys, err = parseSecrets(config.Secrets, config.Logger); err != nil {
		return nil, fmt.Errorf("--webhook-secret: %w", err)
	}
	choose := func(flag, url, path string, purpose purpose) (to Destination, err error) {
		rules := rules{purpose: purpose, strict: config.StrictReplies, callbacks: config.Callbacks}
		switch {
		case url != "" && path != "":
			return nil, fmt.Errorf("%[1]s-url and %[1]s-command are both set: choose one", flag)
		case url != "":
			if to, err = newWebhook(url, rules, b.keys, b.newConnections()); err != nil {
				return nil, fmt.Errorf("%s-url: %w", flag, err)
			}
		case path != "":
			if to, err = newCommand(path, rules, b.inherited); err != nil {
				return nil, fmt.Errorf("%s-command: %w", flag, err)
			}
		default:
			to = InProcess(fallback)
		}
		return to, nil
	}
	if b.fulfill, err = choose("--fulfill", config.FulfillURL, config.FulfillCommand, orders); err != nil {
		return nil, err
	}
	if b.details, err = choose("--details", config.DetailsURL, config.DetailsCommand, lookups); err != nil {
		return nil, err
	}
	if b.notify, err = choose("--notify", config.NotifyURL, "", notifications); err != nil {
		return nil, err
	}
	if len(b.keys) == 0 && cmp.Or(config.FulfillURL, config.DetailsURL, config.NotifyURL) != "" {
		config.Logger.Warn("webhook requests are unsigned, so the backend cannot tell them from forgeries: set --webhook-secret")
	}
	b.Use(map[string]Destination{active.DefaultBackend: b.fulfill})
	return b, nil
}

// newConnections gives each webhook its own, since a failure closes the idle ones.
func (b *Backend) newConnections() *connections {
	return newConnections(b.config.Workers, b.config.idleTimeout)
}

// Use replaces the backends that orders can be at. Attempts that have begun go on as they were.
func (b *Backend) Use(named map[string]Destination) { b.named.Store(&named) }

// Fulfill delivers an order.fulfill event and returns the receipt.
func (b *Backend) Fulfill(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	return b.dispatch(ctx, event.Fulfill, order)
}

// Undo delivers an order.undo event and returns its receipt.
func (b *Backend) Undo(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	return b.dispatch(ctx, event.Undo, order)
}

func (b *Backend) dispatch(ctx context.Context, eventType string, order *ordersv1.OrderDetails) (string, error) {
	name := cmp.Or(order.GetBackend(), active.DefaultBackend)
	to := (*b.named.Load())[name]
	if to == nil { // It was removed after the attempt had been claimed.
		return "", failure(fault.Unsent, 0, "this replica has no address for the backend %s", name)
	}
	return to.deliver(ctx, event.Event{Type: eventType, Timestamp: active.Current(ctx).Accepted, Order: order})
}

// Details delivers an order.details event and returns the details.
func (b *Backend) Details(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	return b.details.deliver(ctx, event.Event{Type: event.Details, Timestamp: active.Current(ctx).Accepted, Order: order})
}

var notificationTypes = map[ordersv1.Status]string{
	ordersv1.Status_STATUS_CONFIRMED: "order.confirmed",
	ordersv1.Status_STATUS_REJECTED:  "order.rejected",
	ordersv1.Status_STATUS_FAILED:    "order.failed",
	ordersv1.Status_STATUS_CANCELLED: "order.cancelled",
	ordersv1.Status_STATUS_ACCEPTED:  "order.reopened",
}

// Notify delivers an order event. It needs Config.NotifyURL.
func (b *Backend) Notify(ctx context.Context, change *ordersv1.OrderEvent) error {
	_, err := b.notify.deliver(ctx, event.Event{
		Type: notificationTypes[change.GetStatus()], Reason: &change.Reason, Timestamp: change.GetTime().AsTime(), Order: change.GetOrder(),
	})
	return err
}

// Close closes the connections that were kept alive.
func (b *Backend) Close() {
	b.details.close()
	b.notify.close()
	for _, to := range *b.named.Load() {
		to.close()
	}
}

// rejection fails the call for good.
func rejection(reason string) error {
	return fault.New(codes.FailedPrecondition, "BACKEND_REJECTED", "%s", reason)
}

// backendFailed is the reason of a failure that says nothing more precise.
const backendFailed = "BACKEND_FAILED"

// failure fails the attempt, and leaves the call to be retried after the pause
// or the usual backoff, whichever is longer.
func failure(reason string, pause time.Duration, format string, args ...any) error {
	if pause > 0 {
		return fault.Later(codes.Unavailable, reason, pause, format, args...)
	}
	return fault.New(codes.Unavailable, reason, format, args...)
}

// explain adds what the backend said, if anything, to what it did.
func explain(did, said string) string {
	if said = strings.TrimSpace(said); said == "" {
		return did
	}
	return did + ": " + said
}
