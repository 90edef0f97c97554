package active_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/active"
	primesv1 "github.com/orderd/orderd/examples/primes/gen/primes/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// counter is the servant of
//
//	rpc Count(CountRequest) returns (active.v1.Ticket) {
//	  option (active.v1.method) = {key: "below" once: true result: "primes.v1.Tally"};
//	}
type counter struct {
	primesv1.UnimplementedPrimeServiceServer
}

// Validate runs before a call is stored, while its caller still listens.
func (counter) Validate(_ context.Context, _ string, request proto.Message) error {
	if request.(*primesv1.CountRequest).GetBelow() > 10 {
		return errors.New("I can only count to ten")
	}
	return nil
}

// Count runs later, on a worker.
func (counter) Count(ctx context.Context, request *primesv1.CountRequest) (*activev1.Ticket, error) {
	if active.Current(ctx).Number == 1 {
		return nil, status.Error(codes.Unavailable, "still warming up") // and so it is retried
	}
	var tally primesv1.Tally
	for _, prime := range []int64{2, 3, 5, 7} {
		if prime < request.GetBelow() {
			tally.Primes++
			active.Heartbeat(ctx, fmt.Sprint("found ", prime))
		}
	}
	active.SetResult(ctx, &tally)
	return nil, nil
}

// serve runs the servant on a temporary store.
func serve() (conn *grpc.ClientConn, stop func()) {
	dir := must(os.MkdirTemp("", "example"))
	ctx, cancel := context.WithCancel(context.Background())
	runtime := must(active.Open(ctx, active.Config{
		Store: filepath.Join(dir, "calls.db"), RetryMin: time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}))
	primesv1.RegisterPrimeServiceServer(runtime, counter{})
	server := grpc.NewServer()
	if err := runtime.Mount(server); err != nil {
		log.Fatal(err)
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ended := make(chan error, 2)
	go func() { ended <- server.Serve(listener) }()
	go func() { ended <- runtime.Run(ctx) }()

	conn = must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	return conn, func() {
		cancel()
		server.Stop()
		if err := errors.Join(<-ended, <-ended, conn.Close(), runtime.Close(), os.RemoveAll(dir)); err != nil {
			log.Fatal(err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A call is answered at once with a ticket, which resolves when a worker has run it.
func Example() {
	conn, stop := serve()
	defer stop()
	ctx, primes, tickets := context.Background(), primesv1.NewPrimeServiceClient(conn), activev1.NewTicketServiceClient(conn)

	_, err := primes.Count(ctx, &primesv1.CountRequest{Below: 11})
	fmt.Println(status.Code(err), status.Convert(err).Message())

	ticket := must(primes.Count(ctx, &primesv1.CountRequest{Below: 10}))
	ticket = must(tickets.GetTicket(ctx, &activev1.GetTicketRequest{Id: ticket.GetId(), Wait: durationpb.New(time.Minute)}))
	for _, attempt := range ticket.GetAttempts() {
		fmt.Printf("%d %v %q\n", attempt.GetNumber(), attempt.GetOutcome(), attempt.GetFailure().GetMessage())
	}
	tally := must(ticket.GetResult().UnmarshalNew()).(*primesv1.Tally)
	fmt.Printf("%d primes; last note: %s\n", tally.GetPrimes(), ticket.GetProgress())
	// Output:
	// InvalidArgument I can only count to ten
	// 1 OUTCOME_ERROR "still warming up"
	// 2 OUTCOME_SUCCEEDED ""
	// 4 primes; last note: found 7
}
