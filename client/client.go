// Package client calls orderd from Go.
//
// It adds these things to the generated stubs:
//
//   - A connection that spreads calls over replicas, with a token and TLS.
//   - Retries that ride out a restart or a full queue, and repeat only what is
//     safe to repeat.
//   - [Future], the typed outcome of a call that runs in the background.
//   - [Client.OrderBatch], which submits any number of orders in sequence.
//   - [Client.Events], which follows the orders as they finish, through restarts.
//   - [Client.Work], the loop of a backend that fetches its work.
//   - [Client.Amend], [Client.Confirm] and [Client.Reject], which never act on
//     contents that someone else has just replaced.
//
// Errors from the server are gRPC status errors, which [Reason] tells apart. After
// UNAVAILABLE or DEADLINE_EXCEEDED an order may or may not be stored, and sending
// it again is always safe.
//
// # Retries
//
// A call is repeated:
//
//   - if there was no connection, so that nothing was sent;
//   - after RESOURCE_EXHAUSTED that names a pause, as from a full queue or an account's limit;
//   - after UNAVAILABLE, if its method has an idempotency_level in the protos, or is
//     FindOrderDetails, where a repeat at worst makes a second lookup.
//
// The pause between tries doubles from 25 ms to a second, plus jitter, unless the
// server names a longer one. When [Config.Patience] runs out, the call returns the last
// error. If its context ends first, it returns the context's code with that error's text.
// A connection that goes silent during a call is noticed within 25 seconds.
package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

// A Client is a connection to orderd. It is safe for concurrent use, and one is
// enough for a program.
type Client struct {
	// The generated stubs, with the client's credentials and retries.
	Orders  ordersv1.OrderServiceClient
	Tickets activev1.TicketServiceClient
	Pool    activev1.PoolServiceClient
	Audit   activev1.AuditServiceClient

	conn     *grpc.ClientConn
	patience time.Duration
}

// New returns a client that connects on its first call. The options are applied
// after its own, and their interceptors see every try of a call.
// For traces, pass grpc.WithStatsHandler(otelgrpc.NewClientHandler()).
func New(config Config, options ...grpc.DialOption) (*Client, error) {
	config.Patience = cmp.Or(config.Patience, time.Minute)
	conn, err := config.dial(options)
	if err != nil {
		return nil, err
	}
	return &Client{
		Orders:   ordersv1.NewOrderServiceClient(conn),
		Tickets:  activev1.NewTicketServiceClient(conn),
		Pool:     activev1.NewPoolServiceClient(conn),
		Audit:    activev1.NewAuditServiceClient(conn),
		conn:     conn,
		patience: config.Patience,
	}, nil
}

// Conn returns the connection, for the stubs of other services on the server.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Close ends the connection. Calls that the server has accepted go on.
func (c *Client) Close() error { return c.conn.Close() }

// Order submits an order and returns once it is stored. The future resolves to
// the backend's receipt, and may be dropped: the order is processed either way.
func (c *Client) Order(ctx context.Context, order *ordersv1.OrderRequest) (*Future[*wrapperspb.StringValue], error) {
	var header metadata.MD
	if _, err := c.Orders.Order(ctx, order, grpc.Header(&header)); err != nil {
		return nil, err
	}
	ids := header.Get("ticket-id")
	if len(ids) == 0 {
		return nil, errors.New("the order is stored, but the answer has no ticket-id header; a proxy may have dropped it")
	}
	return Follow[*wrapperspb.StringValue](c, ids[0]), nil
}

// Find starts a lookup. The future resolves once the order has a final status,
// whichever that is, and fails with NOT_FOUND if there is no such order.
func (c *Client) Find(ctx context.Context, orderID int64) (*Future[*ordersv1.OrderDetails], error) {
	return c.find(ctx, &ordersv1.FindOrderDetailsRequest{OrderId: orderID})
}

// FindByNumber is [Client.Find] for the shop's own order number, such as
// "EU-2026-000123". One that is only digits names the order with that id.
func (c *Client) FindByNumber(ctx context.Context, orderNumber string) (*Future[*ordersv1.OrderDetails], error) {
	return c.find(ctx, &ordersv1.FindOrderDetailsRequest{OrderNumber: orderNumber})
}

func (c *Client) find(ctx context.Context, request *ordersv1.FindOrderDetailsRequest) (*Future[*ordersv1.OrderDetails], error) {
	ticket, err := c.Orders.FindOrderDetails(ctx, request)
	if err != nil {
		return nil, err
	}
	return Follow[*ordersv1.OrderDetails](c, ticket.GetId()), nil
}

// Reason returns why orderd refused a call, such as "ALREADY_STARTED", or "" for
// any other error. Decide by this and the code, since messages may change.
func Reason(err error) string { return fault.ReasonOf(err) }
