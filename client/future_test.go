package client_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func running(revision int64) *activev1.Ticket {
	return &activev1.Ticket{Revision: revision, State: activev1.State_STATE_RUNNING}
}

func succeeded(revision int64) *activev1.Ticket {
	receipt, _ := anypb.New(wrapperspb.String("paid"))
	return &activev1.Ticket{Revision: revision, State: activev1.State_STATE_SUCCEEDED, Result: receipt}
}

// send streams the tickets and then ends with err.
func send(stream grpc.ServerStream, err error, tickets ...*activev1.Ticket) error {
	for _, ticket := range tickets {
		_ = stream.SendMsg(ticket)
	}
	return err
}

func receiptFrom(t *testing.T, server *scripted) *client.Future[*wrapperspb.StringValue] {
	return client.Follow[*wrapperspb.StringValue](connect(t, client.Config{}, server), "t1")
}

func TestUpdatesResumeWithoutRepeating(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := script(t, func(n int32, stream grpc.ServerStream) error {
			switch n {
			case 1:
				return send(stream, errStoreDown, running(1), running(2))
			case 2:
				return errStoreDown
			case 3:
				return send(stream, nil, running(2), running(3)) // A proxy ends it early.
			default:
				return send(stream, nil, running(3), succeeded(5))
			}
		})
		var revisions []int64
		for update, err := range receiptFrom(t, server).Updates(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			revisions = append(revisions, update.Ticket.GetRevision())
		}
		if want := []int64{1, 2, 3, 5}; !slices.Equal(revisions, want) {
			t.Errorf("got revisions %v, want %v", revisions, want)
		}
	})
}

func TestEachOutageGetsFreshPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := script(t, func(n int32, stream grpc.ServerStream) error {
			if n == 10 {
				return send(stream, nil, succeeded(2))
			}
			defer time.Sleep(20 * time.Second)
			return send(stream, errStoreDown, running(1))
		})
		if receipt, err := receiptFrom(t, server).Await(t.Context()); receipt.GetValue() != "paid" {
			t.Errorf("got %v, %v", receipt, err)
		}
	})
}

func TestAFinalStateIsYieldedFromARestoredStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := script(t, func(n int32, stream grpc.ServerStream) error {
			if n == 1 {
				return send(stream, errStoreDown, running(9))
			}
			return send(stream, nil, succeeded(3))
		})
		if receipt, err := receiptFrom(t, server).Await(t.Context()); receipt.GetValue() != "paid" {
			t.Errorf("got %v, %v", receipt, err)
		}
	})
}

func TestAwaitTellsAFailedCallFromAFailedWatch(t *testing.T) {
	lost := &activev1.Ticket{State: activev1.State_STATE_FAILED, Failure: &activev1.Failure{Code: int32(codes.Unavailable), Message: "lost"}}
	for _, test := range []struct {
		name    string
		tickets []*activev1.Ticket
		ending  error
		code    codes.Code
		ofCall  bool
	}{
		{"failed call", []*activev1.Ticket{lost}, nil, codes.Unavailable, true},
		{"server stays down", nil, errStoreDown, codes.Unavailable, false},
		{"unknown ticket", nil, status.Error(codes.NotFound, "no such ticket"), codes.NotFound, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := script(t, func(_ int32, stream grpc.ServerStream) error { return send(stream, test.ending, test.tickets...) })
				_, err := receiptFrom(t, server).Await(t.Context())
				if _, ofCall := errors.AsType[*client.CallError](err); ofCall != test.ofCall || status.Code(err) != test.code {
					t.Errorf("got %T %[1]v, want code %v and CallError=%v", err, test.code, test.ofCall)
				}
			})
		})
	}
}

func TestLeavingTheLoopEndsTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hungUp := make(chan struct{})
		server := script(t, func(_ int32, stream grpc.ServerStream) error {
			_ = stream.SendMsg(running(1))
			<-stream.Context().Done()
			close(hungUp)
			return nil
		})
		for _, err := range receiptFrom(t, server).Updates(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			break
		}
		select {
		case <-hungUp:
		case <-time.After(time.Second):
			t.Error("the stream is still open")
		}
	})
}

func TestResult(t *testing.T) {
	if _, err := (client.Update[proto.Message]{Ticket: running(1)}).Result(); !errors.Is(err, client.ErrPending) {
		t.Errorf("while running: got %v", err)
	}
	if got, err := (client.Update[proto.Message]{Ticket: succeeded(1)}).Result(); !proto.Equal(got, wrapperspb.String("paid")) {
		t.Errorf("as any message: got %v, %v", got, err)
	}
	if _, err := (client.Update[*ordersv1.OrderDetails]{Ticket: succeeded(1)}).Result(); err == nil || !strings.Contains(err.Error(), "StringValue") {
		t.Errorf("as the wrong type: got %v, want an error that names the right one", err)
	}
	empty := &activev1.Ticket{State: activev1.State_STATE_SUCCEEDED}
	if got, err := (client.Update[*wrapperspb.StringValue]{Ticket: empty}).Result(); got != nil || err != nil {
		t.Errorf("with no result: got %v, %v", got, err)
	}
}
