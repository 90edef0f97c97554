package server_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/server"
	"github.com/orderd/orderd/service"
)

// warehouse fulfils orders itself, and leaves lookups to the default.
type warehouse struct{ service.Default }

func (warehouse) Fulfill(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	if order.GetAccount() == "overdrawn" {
		return "", status.Error(codes.FailedPrecondition, "card declined") // a plain error would be retried
	}
	active.Heartbeat(ctx, "packing")
	return fmt.Sprint("parcel ", order.GetOrderId()), nil
}

// A program runs all of orderd, with a backend of its own.
func Example() {
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	config := server.DefaultConfig()
	config.Backend = warehouse{}
	config.Store = filepath.Join(dir, "orders.db")
	config.Listen, config.HTTPListen = "127.0.0.1:0", ""
	config.Logger = slog.New(slog.DiscardHandler)
	config.OnListen = func(addr, _ string) {
		go func() {
			defer stop()
			shop(ctx, addr)
		}()
	}
	if err := server.Run(ctx, config); err != nil {
		log.Fatal(err)
	}
	// Output:
	// STATUS_CONFIRMED parcel 1
	// STATUS_REJECTED card declined
}

func shop(ctx context.Context, addr string) {
	orderd, err := client.New(client.Config{Servers: []string{addr}})
	if err != nil {
		log.Fatal(err)
	}
	defer orderd.Close()
	for _, order := range []*ordersv1.OrderRequest{{OrderId: 1, Account: "hello"}, {OrderId: 2, Account: "overdrawn"}} {
		if _, err := orderd.Order(ctx, order); err != nil {
			log.Fatal(err)
		}
		lookup, err := orderd.Find(ctx, order.GetOrderId())
		if err != nil {
			log.Fatal(err)
		}
		details, err := lookup.Await(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(details.GetStatus(), details.GetReceipt()+details.GetReason())
	}
}
