package client_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

// feed is a server that answers the nth request for events.
func feed(t *testing.T, answer func(n int32, request *ordersv1.ListOrderEventsRequest) (*ordersv1.ListOrderEventsResponse, error)) *scripted {
	return script(t, func(n int32, stream grpc.ServerStream) error {
		var request ordersv1.ListOrderEventsRequest
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		page, err := answer(n, &request)
		if err != nil {
			return err
		}
		return stream.SendMsg(page)
	})
}

func TestAQuietFeedKeepsItsPlaceThroughManyRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := feed(t, func(n int32, request *ordersv1.ListOrderEventsRequest) (*ordersv1.ListOrderEventsResponse, error) {
			switch {
			case n > 1 && request.GetCursor() != "c1":
				return nil, fault.New(codes.OutOfRange, "CURSOR_EXPIRED", "asked from %s", request.GetCursor())
			case n > 20:
				return &ordersv1.ListOrderEventsResponse{Events: []*ordersv1.OrderEvent{{Cursor: "c2"}, {Cursor: "c3"}}, NextCursor: "c4"}, nil
			case request.GetWait() != nil: // Each wait breaks, and together they outlast the patience.
				time.Sleep(20 * time.Second)
				return nil, errStoreDown
			default:
				return &ordersv1.ListOrderEventsResponse{NextCursor: "c1"}, nil
			}
		})
		var cursors []string
		var last error
		for event, err := range connect(t, client.Config{}, server).Events(t.Context(), client.FromNow) {
			if last = err; err == nil {
				cursors = append(cursors, event.GetCursor())
			}
		}
		if !slices.Equal(cursors, []string{"c2", "c3"}) || !errors.Is(last, client.ErrCursorExpired) || client.Reason(last) != "CURSOR_EXPIRED" {
			t.Errorf("got %v and then %v; want c2, c3 and then ErrCursorExpired", cursors, last)
		}
	})
}

func TestTheFeedEndsWhenPatienceDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := feed(t, func(n int32, _ *ordersv1.ListOrderEventsRequest) (*ordersv1.ListOrderEventsResponse, error) {
			if n > 1 {
				return nil, errStoreDown
			}
			return &ordersv1.ListOrderEventsResponse{NextCursor: "c1"}, nil
		})
		start := time.Now()
		var last error
		for _, err := range connect(t, client.Config{}, server).Events(t.Context(), client.FromOldest) {
			last = err
		}
		if took := time.Since(start); status.Code(last) != codes.Unavailable || (took-time.Minute).Abs() > 2*time.Second {
			t.Errorf("got %v after %v, want UNAVAILABLE after a minute", last, took)
		}
	})
}
