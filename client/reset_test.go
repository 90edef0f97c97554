package client_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/client"
)

// lateTimer has a deadline that only the server notices, as when its timer fires before the client's.
type lateTimer struct {
	context.Context
	deadline time.Time
}

func (l lateTimer) Deadline() (time.Time, bool) { return l.deadline, true }

func TestAResetAtTheDeadlineIsPutIntoWords(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	silent := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { <-t.Context().Done(); return nil }))
	go silent.Serve(listener) //nolint:errcheck // It ends with the test.
	t.Cleanup(silent.Stop)
	c, err := client.New(client.Config{Servers: []string{listener.Addr().String()}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	future := client.Follow[proto.Message](c, "ticket")
	soon := func() context.Context { return lateTimer{t.Context(), time.Now().Add(250 * time.Millisecond)} }
	_, polled := future.Poll(soon())
	_, awaited := future.Await(soon())
	for _, err := range []error{polled, awaited} {
		if status.Code(err) != codes.DeadlineExceeded || strings.Contains(err.Error(), "RST_STREAM") {
			t.Errorf("got %v", err)
		}
	}
}
