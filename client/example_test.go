package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/service"
)

func Example() {
	address, stop := startOrderd()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{Servers: []string{address}})
	check(err)
	defer c.Close()

	// Order returns as soon as the order is stored.
	_, err = c.Order(ctx, &ordersv1.OrderRequest{
		OrderId: 1234, Account: "hello", Currency: "EUR",
		Items: []*ordersv1.Item{{Sku: "book", Quantity: 2, UnitPrice: 1299}},
	})
	check(err)

	// The lookup runs after the order has been processed.
	lookup, err := c.Find(ctx, 1234)
	check(err)
	order, err := lookup.Await(ctx)
	check(err)
	fmt.Println(order.GetStatus(), order.GetTotal(), order.GetCurrency())
	// Output: STATUS_CONFIRMED 2598 EUR
}

func ExampleFuture_Updates() {
	c, stop := connectToOrderd()
	defer stop()
	ctx := context.Background()

	future, err := c.Order(ctx, &ordersv1.OrderRequest{OrderId: 1234, Account: "hello"})
	check(err)
	for update, err := range future.Updates(ctx) {
		check(err)
		if update.Done() {
			fmt.Println(update.Ticket.GetState(), "on attempt", update.Ticket.GetAttemptCount())
		} else {
			log.Println(update.Ticket.GetState(), update.Ticket.GetProgress())
		}
	}
	// Output: STATE_SUCCEEDED on attempt 1
}

// A ticket's id is all that it takes to pick up a call later, or elsewhere.
func ExampleFollow() {
	c, stop := connectToOrderd()
	defer stop()
	ctx := context.Background()

	_, err := c.Pool.PausePool(ctx, &activev1.PausePoolRequest{})
	check(err)
	future, err := c.Order(ctx, &ordersv1.OrderRequest{OrderId: 1234, Account: "hello"})
	check(err)
	saved := future.ID()

	update, err := client.Follow[*wrapperspb.StringValue](c, saved).Poll(ctx)
	check(err)
	fmt.Println(update.Ticket.GetState(), update.Done())
	// Output: STATE_QUEUED false
}

func ExampleCallError() {
	c, stop := connectToOrderd()
	defer stop()
	ctx := context.Background()

	lookup, err := c.Find(ctx, 404)
	check(err)
	_, err = lookup.Await(ctx)
	if failed, ok := errors.AsType[*client.CallError](err); ok {
		fmt.Println(failed.Ticket.GetState(), status.Code(err))
	}
	// Output: STATE_FAILED NotFound
}

func ExampleClient_Events() {
	c, stop := connectToOrderd()
	defer stop()
	ctx := context.Background()

	_, err := c.Order(ctx, &ordersv1.OrderRequest{OrderNumber: "EU-2026-000123", Account: "hello"})
	check(err)
	for event, err := range c.Events(ctx, client.FromOldest) {
		check(err)
		fmt.Println(event.GetOrder().GetOrderNumber(), event.GetStatus())
		break // A real reader saves event.GetCursor() here, and goes on.
	}
	// Output: EU-2026-000123 STATUS_CONFIRMED
}

// startOrderd serves in this process, so that the examples run anywhere.
func startOrderd() (address string, stop func()) {
	dir, err := os.MkdirTemp("", "orderd-example-")
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	runtime, err := active.Open(ctx, active.Config{Store: filepath.Join(dir, "orderd.db"), Logger: slog.New(slog.DiscardHandler)})
	check(err)
	ordersv1.RegisterOrderServiceServer(runtime, service.New(runtime, service.Default{}))
	server := grpc.NewServer()
	check(runtime.Mount(server))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)

	drained := make(chan error)
	go func() { drained <- runtime.Run(ctx) }()
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), func() {
		cancel()
		check(<-drained)
		server.Stop()
		check(errors.Join(runtime.Close(), os.RemoveAll(dir)))
	}
}

func connectToOrderd() (c *client.Client, stop func()) {
	address, stopServer := startOrderd()
	c, err := client.New(client.Config{Servers: []string{address}})
	check(err)
	return c, func() {
		c.Close()
		stopServer()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
