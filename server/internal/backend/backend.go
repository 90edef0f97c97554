// Package backend hands orders, lookups and notifications to a shop's own code: a webhook or
// a command.
//
// Only an explicit refusal rejects an order. Every other failure is retried,
// because a wrong secret or a half-finished deploy says nothing about the
// order. Nothing here limits how long an answer may take: the watchdog does,
// by cancelling the attempt's context.
package backend

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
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

// Backend is a [service.Backend] that sends each method where its Config says.
type Backend struct {
	fulfill, details destination // nil leaves the method to fallback
	notify           destination
	fallback         service.Backend
	// Notifications have connections of their own, since a failure closes the idle ones.
	connections, notifyConnections *connections
}

// A destination takes one event, as JSON, and returns the reply to it.
type destination interface {
	deliver(ctx context.Context, event []byte) (reply string, err error)
}

// New checks all of config that can be checked without sending an order. A
// method that has neither a URL nor a command goes to fallback.
func New(config Config, fallback service.Backend) (*Backend, error) {
	log := cmp.Or(config.Logger, slog.Default())
	keys, err := parseSecrets(config.Secrets, log)
	if err != nil {
		return nil, fmt.Errorf("--webhook-secret: %w", err)
	}
	idleTimeout := cmp.Or(config.idleTimeout, defaultIdleTimeout)
	b := &Backend{
		fallback:          fallback,
		connections:       newConnections(config.Workers, idleTimeout),
		notifyConnections: newConnections(config.Workers, idleTimeout),
	}
	inherited := inheritedEnvironment(config.Store)
	// choose returns nil if neither a URL nor a command is set.
	choose := func(flag, url, path string, purpose purpose, over *connections) (to destination, err error) {
		rules := rules{purpose: purpose, strict: config.StrictReplies, callbacks: config.Callbacks}
		switch {
		case url != "" && path != "":
			return nil, fmt.Errorf("%[1]s-url and %[1]s-command are both set: choose one", flag)
		case url != "":
			if to, err = newWebhook(url, rules, keys, over); err != nil {
				return nil, fmt.Errorf("%s-url: %w", flag, err)
			}
		case path != "":
			if to, err = newCommand(path, rules, inherited); err != nil {
				return nil, fmt.Errorf("%s-command: %w", flag, err)
			}
		}
		return to, nil
	}
	if b.fulfill, err = choose("--fulfill", config.FulfillURL, config.FulfillCommand, orders, b.connections); err != nil {
		return nil, err
	}
	if b.details, err = choose("--details", config.DetailsURL, config.DetailsCommand, lookups, b.connections); err != nil {
		return nil, err
	}
	if b.notify, err = choose("--notify", config.NotifyURL, "", notifications, b.notifyConnections); err != nil {
		return nil, err
	}
	if len(keys) == 0 && cmp.Or(config.FulfillURL, config.DetailsURL, config.NotifyURL) != "" {
		log.Warn("webhook requests are unsigned, so the backend cannot tell them from forgeries: set --webhook-secret")
	}
	return b, nil
}

// Fulfill delivers an order.fulfill event and returns the receipt.
func (b *Backend) Fulfill(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	if b.fulfill == nil {
		return b.fallback.Fulfill(ctx, order)
	}
	return send(ctx, b.fulfill, event{Type: "order.fulfill", Timestamp: active.Current(ctx).Accepted}, order)
}

// Details delivers an order.details event and returns the details.
func (b *Backend) Details(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	if b.details == nil {
		return b.fallback.Details(ctx, order)
	}
	return send(ctx, b.details, event{Type: "order.details", Timestamp: active.Current(ctx).Accepted}, order)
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
	notification := event{Type: notificationTypes[change.GetStatus()], Reason: &change.Reason, Timestamp: change.GetTime().AsTime()}
	_, err := send(ctx, b.notify, notification, change.GetOrder())
	return err
}

// Close closes the connections that were kept alive.
func (b *Backend) Close() {
	b.connections.close()
	b.notifyConnections.close()
}

type event struct {
	Type string `json:"type"`
	// Reason is set in notifications alone. It is the order's at Timestamp, while Data may be newer.
	Reason *string `json:"reason,omitempty"`
	// Timestamp is when the call was accepted or the event happened, so no attempt changes it.
	Timestamp time.Time       `json:"timestamp"`
	Data      json.RawMessage `json:"data"`
}

// send delivers e with the order as its data.
func send(ctx context.Context, to destination, e event, order *ordersv1.OrderDetails) (string, error) {
	data, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(order)
	if err != nil {
		return "", fmt.Errorf("encoding the order: %w", err)
	}
	e.Timestamp, e.Data = e.Timestamp.UTC(), data
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(e); err != nil {
		return "", fmt.Errorf("encoding the event: %w", err)
	}
	return to.deliver(ctx, bytes.TrimSpace(line.Bytes()))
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
