// Primes is a service that has nothing to do with orders. Package active gives
// it a durable queue, tickets, retries and a watchdog. docs/active.md explains it.
//
//	go run ./examples/primes
//	grpcurl -plaintext -d '{"below": 5000000}' 127.0.0.1:50061 primes.v1.PrimeService/Count
//	grpcurl -plaintext -d '{"id": "TICKET"}' 127.0.0.1:50061 active.v1.TicketService/WatchTicket
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/big"
	"net"
	"os"
	"os/signal"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"

	"github.com/orderd/orderd/active"
	primesv1 "github.com/orderd/orderd/examples/primes/gen/primes/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type counter struct {
	primesv1.UnimplementedPrimeServiceServer
}

// Count blocks for as long as it takes. Its caller already holds a ticket.
func (counter) Count(ctx context.Context, request *primesv1.CountRequest) (*activev1.Ticket, error) {
	var tally primesv1.Tally
	for n := int64(2); n < request.GetBelow() && ctx.Err() == nil; n++ {
		if big.NewInt(n).ProbablyPrime(0) { // exact for 64 bits
			tally.Primes++
			active.Heartbeat(ctx, fmt.Sprint("reached ", n))
		}
	}
	active.SetResult(ctx, &tally)
	return nil, ctx.Err()
}

func serve(ctx context.Context, listener net.Listener, store string) error {
	runtime, err := active.Open(ctx, active.Config{Store: store})
	if err != nil {
		return err
	}
	defer runtime.Close()
	server := grpc.NewServer()
	reflection.Register(server)
	primesv1.RegisterPrimeServiceServer(runtime, counter{})
	if err := runtime.Mount(server); err != nil {
		return err
	}
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	defer server.Stop()
	return runtime.Run(ctx)
}

func main() {
	address := flag.String("listen", "127.0.0.1:50061", "the address to serve on")
	store := flag.String("store", "primes.db", "a SQLite file, or a postgres:// URL")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("unexpected argument %q: see primes --help", flag.Arg(0))
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Println("listening on", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := serve(ctx, listener, *store); err != nil {
		log.Fatal(err)
	}
}
