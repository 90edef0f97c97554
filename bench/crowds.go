package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// A crowd loads a server in one way, and returns how many milliseconds each of some bystanders waited.
type crowd func(ctx context.Context, start func(flags ...string) (*server, error)) (sample, error)

// crowds measures, once on each store, what a mass of one kind of work costs another kind.
func (l *lab) crowds(ctx context.Context) error {
	if err := l.buildBaseline(ctx); err != nil {
		return err
	}
	warehouse := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusAccepted)
	}))
	defer warehouse.Close()

	t := newTable("The longest wait of a bystander, ms", "bystander", "store", "orderd", "the baseline")
	for _, test := range []struct {
		name  string
		crowd crowd
		most  float64
	}{
		{"a small callback, while 2,000 callers change large orders", largeChanges, 500},
		{"a start time, while 50,000 callbacks time out", overdueCallbacks, 2000},
	} {
		for _, on := range l.engines {
			var longest []sample
			for _, binary := range []string{l.Orderd, l.older} {
				st, err := l.newStore(ctx, on, "")
				if err != nil {
					return err
				}
				waits, err := test.crowd(ctx, func(flags ...string) (*server, error) {
					return l.startBinary(ctx, binary, on, st, append(flags, "--fulfill-url", warehouse.URL, "--log-level=error")...)
				})
				if st.drop(); err != nil {
					return err
				}
				longest = append(longest, sample{waits.quantile(1)})
			}
			t.add(test.name, on.String(), number(longest[0][0]), number(longest[1][0]))
			l.judge(on, test.name+", ms", longest[0], atMost(test.most))
		}
	}
	t.print()
	return nil
}

// placeAwaiting places orders with the next numbers, and returns once the backend has been sent them.
func (s *server) placeAwaiting(ctx context.Context, orders int64, payload *structpb.Struct) error {
	if _, err := drive(ctx, 32, times(orders), func(ctx context.Context) error {
		order := newOrder(s.sent.Add(1), 1)
		order.Payload = payload
		_, err := s.Order(ctx, order)
		return err
	}); err != nil {
		return err
	}
	return s.await(ctx, (*activev1.Pool).GetRunning, s.sent.Load())
}

func largeChanges(ctx context.Context, start func(...string) (*server, error)) (sample, error) {
	const large, small = 2000, 50
	s, err := start("--callback-timeout=1h")
	if err != nil {
		return nil, err
	}
	defer s.stop()
	payload := &structpb.Struct{Fields: map[string]*structpb.Value{"drawing": structpb.NewStringValue(strings.Repeat("x", 100<<10))}}
	if err := s.placeAwaiting(ctx, large, payload); err != nil {
		return nil, err
	}
	if err := s.placeAwaiting(ctx, small, nil); err != nil {
		return nil, err
	}

	var callers sync.WaitGroup
	defer callers.Wait()
	changing, stop := context.WithTimeout(ctx, 5*time.Minute)
	defer stop()
	for n := range int64(large) {
		callers.Go(func() {
			for changing.Err() == nil {
				if _, err := s.HeartbeatOrder(changing, &ordersv1.HeartbeatOrderRequest{OrderId: orderID(n + 1)}); err != nil {
					_ = sleep(changing, time.Second/4) // A refusal asks for such a pause.
				}
			}
		})
	}
	if err := sleep(ctx, 2*time.Second); err != nil {
		return nil, err
	}
	// The callbacks go over HTTP, so that they do not share a connection with the crowd's replies.
	var completed atomic.Int64
	return drive(ctx, 1, times(small), func(context.Context) error {
		url := fmt.Sprintf("%s/v1/orders/%d:complete", s.httpURL, orderID(large+completed.Add(1)))
		for changing.Err() == nil {
			response, err := http.Post(url, "application/json", strings.NewReader(`{"receipt": "shipped"}`))
			if err != nil {
				return err
			}
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return nil
			} else if response.StatusCode != http.StatusServiceUnavailable && response.StatusCode != http.StatusTooManyRequests {
				return fmt.Errorf("a callback got %s", response.Status)
			}
		}
		return changing.Err()
	})
}

// overdueCallbacks keeps the server stopped until every wait is overdue, so that they all time out at once.
func overdueCallbacks(ctx context.Context, start func(...string) (*server, error)) (late sample, _ error) {
	const overdue, scheduled, timeout = 50_000, 50, 20 * time.Second
	flag := fmt.Sprint("--callback-timeout=", timeout)
	s, err := start(flag)
	if err != nil {
		return nil, err
	}
	defer func() { s.stop() }()
	if err := s.placeAwaiting(ctx, overdue, nil); err != nil {
		return nil, err
	}
	restart := time.Now().Add(timeout)
	startOf := func(i int64) time.Time { return restart.Add(time.Second + time.Duration(i)*100*time.Millisecond) }
	for i := range int64(scheduled) {
		order := &ordersv1.OrderRequest{OrderId: i + 1, Account: "punctual", StartTime: timestamppb.New(startOf(i))}
		if _, err := s.Order(ctx, order); err != nil {
			return nil, err
		}
	}
	s.stop()
	if err := sleep(ctx, time.Until(restart)); err != nil {
		return nil, err
	}
	restarted, err := start(flag)
	if err != nil {
		return nil, err
	}
	s = restarted
	for i := range int64(scheduled) {
		order, err := s.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: i + 1})
		var ticket *activev1.Ticket
		for err == nil && len(ticket.GetAttempts()) == 0 {
			ticket, err = s.GetTicket(ctx, &activev1.GetTicketRequest{Id: order.GetTicketId(), Wait: durationpb.New(100 * time.Millisecond)})
		}
		if err != nil {
			return nil, err
		}
		late = append(late, ticket.GetAttempts()[0].GetStartTime().AsTime().Sub(startOf(i)).Seconds()*1000)
	}
	return late, nil
}
