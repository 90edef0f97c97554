package main

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	primesv1 "github.com/orderd/orderd/examples/primes/gen/primes/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestCountResolvesAndOutlivesTheServer(t *testing.T) {
	store := filepath.Join(t.TempDir(), "primes.db")
	conn, stop := start(t, store)
	ticket, err := activev1.NewTicketServiceClient(conn).GetTicket(t.Context(),
		&activev1.GetTicketRequest{Id: count(t, conn, 1000).GetId(), Wait: durationpb.New(time.Minute)})
	check(t, err)
	var tally primesv1.Tally
	check(t, ticket.GetResult().UnmarshalTo(&tally))
	if tally.GetPrimes() != 168 {
		t.Errorf("counted %d primes below 1000, want 168", tally.GetPrimes())
	}

	stop()
	conn, _ = start(t, store)
	if again := count(t, conn, 1000); again.GetId() != ticket.GetId() || again.GetResult() == nil {
		t.Errorf("asking again gave {%v}, want the finished ticket %s", again, ticket.GetId())
	}
}

func TestEndlessCountShowsProgressAndCanBeCancelled(t *testing.T) {
	conn, _ := start(t, filepath.Join(t.TempDir(), "primes.db"))
	tickets, id := activev1.NewTicketServiceClient(conn), count(t, conn, 1<<62).GetId()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	stream, err := tickets.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: id})
	check(t, err)
	for ticket := new(activev1.Ticket); ticket.GetState() != activev1.State_STATE_CANCELLED; {
		if strings.HasPrefix(ticket.GetProgress(), "reached ") {
			_, err = tickets.CancelTicket(ctx, &activev1.CancelTicketRequest{Id: id})
			check(t, err)
		}
		ticket, err = stream.Recv()
		check(t, err)
	}
}

func start(t *testing.T, store string) (conn *grpc.ClientConn, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	conn, err = grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, listener, store) }()
	stop = sync.OnceFunc(func() {
		conn.Close()
		cancel()
		check(t, <-served)
	})
	t.Cleanup(stop)
	return conn, stop
}

func count(t *testing.T, conn *grpc.ClientConn, below int64) *activev1.Ticket {
	t.Helper()
	ticket, err := primesv1.NewPrimeServiceClient(conn).Count(t.Context(), &primesv1.CountRequest{Below: below})
	check(t, err)
	return ticket
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
