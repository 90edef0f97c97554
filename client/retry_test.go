package client_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

const (
	order       = ordersv1.OrderService_Order_FullMethodName
	retryTicket = activev1.TicketService_RetryTicket_FullMethodName
)

var (
	errStoreDown = status.Error(codes.Unavailable, "the store is down")
	errQueueFull = fault.Later(codes.ResourceExhausted, "QUEUE_FULL", 7*time.Second, "the queue is full")
)

func invoke(ctx context.Context, c *client.Client, method string) error {
	return c.Conn().Invoke(ctx, method, &emptypb.Empty{}, &emptypb.Empty{})
}

func TestRepeatsOnlyWhatIsSafe(t *testing.T) {
	for _, test := range []struct {
		name, method string
		refusal      error
		repeated     bool
	}{
		{"an order", order, errStoreDown, true},
		{"a read", ordersv1.OrderService_ListOrders_FullMethodName, errStoreDown, true},
		{"a lookup", ordersv1.OrderService_FindOrderDetails_FullMethodName, errStoreDown, true},
		{"a retry that may have happened", retryTicket, errStoreDown, false},
		{"a retry that a full queue refused", retryTicket, errQueueFull, true},
		{"a method of unknown effect", "/other.Service/Charge", errStoreDown, false},
		{"an oversized message", order, status.Error(codes.ResourceExhausted, "too large"), false},
		{"an invalid order", order, fault.Field("account", "is empty"), false},
		{"an internal error", order, status.Error(codes.Internal, "a bug"), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := script(t, func(n int32, stream grpc.ServerStream) error {
					if n == 1 {
						return test.refusal
					}
					return accept(n, stream)
				})
				err := invoke(t.Context(), connect(t, client.Config{}, server), test.method)
				wantCalls, wantCode := int32(1), status.Code(test.refusal)
				if test.repeated {
					wantCalls, wantCode = 2, codes.OK
				}
				if server.calls.Load() != wantCalls || status.Code(err) != wantCode {
					t.Errorf("%d calls ended in %v, want %d and %v", server.calls.Load(), err, wantCalls, wantCode)
				}
			})
		})
	}
}

func TestAnUnsentCallWaitsForTheServerWhateverItsMethod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = 50 * time.Second
		server := script(t, accept)
		server.down.Store(true)
		time.AfterFunc(outage, func() { server.down.Store(false) })
		start := time.Now()
		if err := invoke(t.Context(), connect(t, client.Config{}, server), retryTicket); err != nil {
			t.Fatal(err)
		}
		if late := time.Since(start) - outage; late > 3*time.Second || server.calls.Load() != 1 {
			t.Errorf("%d calls arrived, %v after the server was back", server.calls.Load(), late)
		}
	})
}

func TestARestartBehindAFullQueueGetsItsOwnPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		server := script(t, func(n int32, stream grpc.ServerStream) error {
			switch since := time.Since(start); {
			case since < 45*time.Second:
				return errQueueFull
			case since < 90*time.Second:
				return errStoreDown
			default:
				return accept(n, stream)
			}
		})
		if err := invoke(t.Context(), connect(t, client.Config{}, server), order); err != nil {
			t.Errorf("gave up after %v: %v", time.Since(start), err)
		}
	})
}

func TestAServerThatIsFullAndDownByTurnsIsGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := script(t, func(n int32, _ grpc.ServerStream) error { return []error{errQueueFull, errStoreDown}[n%2] })
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		if err := invoke(ctx, connect(t, client.Config{}, server), order); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("got %v, want the queue's refusal", err)
		}
	})
}

func TestRetriesEnd(t *testing.T) {
	for _, test := range []struct {
		name               string
		refusal            error
		patience, deadline time.Duration
		code               codes.Code
		after              time.Duration // Give or take one pause.
		maxCalls           int32
	}{
		{"after a minute", errStoreDown, 0, time.Hour, codes.Unavailable, time.Minute, 70},
		{"with patience", errStoreDown, 10 * time.Second, time.Hour, codes.Unavailable, 10 * time.Second, 20},
		{"at once", errStoreDown, -1, time.Hour, codes.Unavailable, 0, 1},
		{"with the context", errStoreDown, 0, 5 * time.Second, codes.DeadlineExceeded, 5 * time.Second, 15},
		{"at the server's pace", errQueueFull, 20 * time.Second, time.Hour, codes.ResourceExhausted, 14 * time.Second, 3},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := script(t, func(int32, grpc.ServerStream) error { return test.refusal })
				ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
				defer cancel()
				start := time.Now()
				err := invoke(ctx, connect(t, client.Config{Patience: test.patience}, server), order)
				if status.Code(err) != test.code || !strings.Contains(err.Error(), status.Convert(test.refusal).Message()) {
					t.Errorf("got %v, want %v with the server's words", err, test.code)
				}
				if took := time.Since(start); (took-test.after).Abs() > 1500*time.Millisecond || server.calls.Load() > test.maxCalls {
					t.Errorf("%d calls in %v, want at most %d in about %v", server.calls.Load(), took, test.maxCalls, test.after)
				}
			})
		})
	}
}
