package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	// fillers is how many callers fill a store: enough for commits to cost nothing.
	fillers = 1024
	// roomForAll lifts the queue limit, which the waiting orders alone would reach.
	roomForAll = "--queue-limit=1000000000"
)

// makeShape fills a SQLite store through orderd's own API, so that it holds
// exactly what orderd writes. The caller drops it.
func (l *lab) makeShape(ctx context.Context, sh shape) (st store, err error) {
	fill := l.fillWaiting
	switch sh.name {
	case "retrying", "lines":
		fill = l.fillRetrying
	case "callbacks":
		fill = l.fillAwaiting
	case "finished", "addressed", "real", "large":
		fill = l.fillFinished
	}
	if st, err = l.newStore(ctx, sqlite, ""); err != nil {
		return store{}, err
	}
	return st, fill(ctx, st, sh)
}

// session runs orderd on the store for some steps, and leaves its pool paused.
func (l *lab) session(ctx context.Context, st store, sh shape, flags []string, steps func(*server) error) error {
	s, err := l.startBinary(ctx, l.binary(sh.old), sqlite, st, append([]string{roomForAll}, flags...)...)
	if err != nil {
		return err
	}
	defer s.stop()
	if err := steps(s); err != nil {
		return err
	}
	return s.pause(ctx)
}

func (s *server) confirmOrderZero(ctx context.Context) error {
	if _, err := s.Order(ctx, newOrder(0, merchants)); err != nil {
		return err
	}
	return s.await(ctx, succeeded, 1)
}

// sendOrders sends as many further orders as the shape holds, in batches.
func (s *server) sendOrders(ctx context.Context, sh shape) error {
	var left atomic.Int64
	left.Store(sh.n)
	const batchBytes = 200 << 10
	size := min(batchSize, int64(batchBytes/proto.Size(sh.order(1))))
	_, err := drive(ctx, batchCallers, times((sh.n+size-1)/size), func(ctx context.Context) error {
		return s.orderBatch(ctx, min(size, left.Add(-size)+size), sh.order)
	})
	return err
}

func (l *lab) fillWaiting(ctx context.Context, st store, sh shape) error {
	return l.session(ctx, st, sh, noBackend, func(s *server) error {
		if err := s.confirmOrderZero(ctx); err != nil {
			return err
		}
		if err := s.pause(ctx); err != nil {
			return err
		}
		if sh.order(1).GetAccount() == pausedAccount {
			limit := &activev1.Limit{Method: ordersv1.OrderService_Order_FullMethodName, Scope: &activev1.Limit_Group{Group: pausedAccount}, Paused: true}
			if _, err := s.SetLimit(ctx, &activev1.SetLimitRequest{Limit: limit}); err != nil {
				return err
			}
		}
		return s.sendOrders(ctx, sh)
	})
}

func (l *lab) fillFinished(ctx context.Context, st store, sh shape) error {
	return l.session(ctx, st, sh, []string{"--no-backend", "--workers=1024"}, func(s *server) error {
		if err := s.confirmOrderZero(ctx); err != nil {
			return err
		}
		if err := s.sendOrders(ctx, sh); err != nil {
			return err
		}
		return s.await(ctx, succeeded, 1+sh.n)
	})
}

// answered is a session in which a webhook has answered each of the shape's orders with the status.
func (l *lab) answered(ctx context.Context, st store, sh shape, status int, flags []string, steps func(*server) error) error {
	var requests atomic.Int64
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) > 1 { // The first is order 0.
			w.WriteHeader(status)
		}
	}))
	defer backend.Close()

	return l.session(ctx, st, sh, append(webhookFlags(backend.URL, workers), flags...), func(s *server) error {
		if err := s.confirmOrderZero(ctx); err != nil {
			return err
		}
		if err := s.sendOrders(ctx, sh); err != nil {
			return err
		}
		if err := s.await(ctx, func(*activev1.Pool) int64 { return requests.Load() }, 1+sh.n); err != nil {
			return err
		}
		return steps(s)
	})
}

// fillAwaiting leaves each order waiting for a callback. The drain at the session's end stores the last answers.
func (l *lab) fillAwaiting(ctx context.Context, st store, sh shape) error {
	return l.answered(ctx, st, sh, http.StatusAccepted, []string{"--callback-timeout=" + years.String()}, func(*server) error { return nil })
}

// fillRetrying fails each order once, with a pause of years before its next
// attempt. For lines, it then queues lookups behind each of them.
func (l *lab) fillRetrying(ctx context.Context, st store, sh shape) error {
	flags := []string{"--retry-min=" + years.String(), "--retry-max=" + years.String(), "--no-pace", "--log-level=error"}
	return l.answered(ctx, st, sh, http.StatusServiceUnavailable, flags, func(s *server) error {
		if err := s.await(ctx, (*activev1.Pool).GetRetrying, sh.n); err != nil {
			return err
		}
		var sent atomic.Int64
		_, err := drive(ctx, fillers, times(sh.unfinished()-sh.n), func(ctx context.Context) error {
			_, err := s.lookUp(ctx, 1+sent.Add(1)%sh.n)
			return err
		})
		return err
	})
}
