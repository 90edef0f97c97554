// Shop is a program in a module of its own. It serves a servant with package
// active, and calls it with package client.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type packer struct {
	ordersv1.UnimplementedOrderServiceServer
}

func (packer) Order(ctx context.Context, order *ordersv1.OrderRequest) (*emptypb.Empty, error) {
	active.SetResult(ctx, wrapperspb.String("packed for "+order.GetAccount()))
	return &emptypb.Empty{}, nil
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()

	runtime, err := active.Open(ctx, active.Config{Store: "shop.db"})
	check(err)
	ordersv1.RegisterOrderServiceServer(runtime, packer{})
	server := grpc.NewServer()
	check(runtime.Mount(server))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() { check(server.Serve(listener)) }()
	go func() { check(runtime.Run(ctx)) }()

	orders, err := client.New(client.Config{Servers: []string{listener.Addr().String()}})
	check(err)
	future, err := orders.Order(ctx, &ordersv1.OrderRequest{Account: "hello", OrderId: 1234})
	check(err)
	receipt, err := future.Await(ctx)
	check(err)
	fmt.Println(receipt.GetValue())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
