package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	callers = 64
	// patience is how long a server may show no sign of progress.
	patience = time.Minute
)

func (s *server) order(ctx context.Context) error {
	_, err := s.Order(ctx, newOrder(s.sent.Add(1), cmp.Or(s.accounts, merchants)))
	return err
}

// taken counts the orders that this process was sent.
func (s *server) taken() int64 { return s.sent.Load() - s.inherited }

func (s *server) lookUp(ctx context.Context, n int64) (*activev1.Ticket, error) {
	return s.FindOrderDetails(ctx, &ordersv1.FindOrderDetailsRequest{OrderId: orderID(n)})
}

// drive has each caller make one call after another while there are more to make.
// It returns how many milliseconds each took. One failed call fails the lot.
func drive(ctx context.Context, callers int, more func() bool, call func(context.Context) error) (sample, error) {
	group, ctx := errgroup.WithContext(ctx)
	latencies := make([]sample, callers)
	for i := range callers {
		group.Go(func() error {
			for more() {
				start := time.Now()
				if err := call(ctx); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], millisecondsSince(start))
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(latencies...), err
}

func millisecondsSince(start time.Time) float64 { return time.Since(start).Seconds() * 1000 }

// during allows calls for a time, and one in any case.
func during(d time.Duration) func() bool {
	first, end := times(1), time.Now().Add(d)
	return func() bool { return first() || time.Now().Before(end) }
}

func always() bool { return true }

func times(n int64) func() bool {
	var made atomic.Int64
	return func() bool { return made.Add(1) <= n }
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// count reads one figure of the pool.
func (s *server) count(ctx context.Context, figure func(*activev1.Pool) int64) (int64, error) {
	pool, err := s.GetPool(ctx, &activev1.GetPoolRequest{})
	return figure(pool), err
}

// succeeded counts the calls that have succeeded in this process.
var succeeded = (*activev1.Pool).GetSucceeded

// confirmed counts the orders that have succeeded in this process.
func (s *server) confirmed(pool *activev1.Pool) int64 { return pool.GetSucceeded() / max(1, s.steps) }

// await returns once a figure of the pool has risen to want.
func (s *server) await(ctx context.Context, figure func(*activev1.Pool) int64, want int64) error {
	var last int64
	start := time.Now()
	for moved := start; ; {
		have, err := s.count(ctx, figure)
		switch {
		case err != nil || have >= want:
			return err
		case have != last:
			last, moved = have, time.Now()
		case time.Since(moved) > patience:
			return fmt.Errorf("stuck at %d of %d calls", have, want)
		}
		// Precise to a hundredth of the wait, without taking much from the server.
		if err := sleep(ctx, max(2*time.Millisecond, time.Since(start)/100)); err != nil {
			return err
		}
	}
}

func (s *server) pause(ctx context.Context) error {
	_, err := s.PausePool(ctx, &activev1.PausePoolRequest{})
	return err
}

func (s *server) resume(ctx context.Context) error {
	_, err := s.ResumePool(ctx, &activev1.ResumePoolRequest{})
	return err
}
