package main

import (
	"context"
	"fmt"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const batchCallers, batchSize = 8, 100

// batch compares OrderBatch with the baseline's Order.
func (l *lab) batch(ctx context.Context) error {
	if err := l.buildBaseline(ctx); err != nil {
		return err
	}
	t := newTable("OrderBatch of 100, from 8 callers", "store", "orders/s", "times the baseline's Order")
	defer t.print()
	lead := map[engine]target{sqlite: atLeast(2), postgres: atLeast(1.8)}
	for _, on := range l.engines {
		rates, err := interleave(l.Rounds, []contender{{queue: "orderd", on: on}, {queue: baseline, on: on}}, func(c contender) (float64, error) {
			if c.queue == baseline {
				result, err := l.freshRound(ctx, c)
				return result.rate, err
			}
			s, err := l.start(ctx, c)
			if err != nil {
				return 0, err
			}
			defer s.stop()
			if _, err := s.batchRate(ctx, l.warmUp()); err != nil {
				return 0, err
			}
			return s.batchRate(ctx, l.Duration)
		})
		if err != nil {
			return err
		}
		batched := sample(rates[0])
		t.add(on.String(), batched.String(), batched.over(rates[1]).String())
		l.judgeLead(on, "OrderBatch, times the baseline's Order", batched.over(rates[1]), lead[on])
	}
	return nil
}

// batchRate sends batches for d, and stops the clock when their orders are finished too.
func (s *server) batchRate(ctx context.Context, d time.Duration) (float64, error) {
	start := time.Now()
	batches, err := drive(ctx, batchCallers, during(d), func(ctx context.Context) error {
		return s.orderBatch(ctx, batchSize, func(n int64) *ordersv1.OrderRequest { return newOrder(n, merchants) })
	})
	if err == nil {
		err = s.await(ctx, succeeded, s.sent.Load())
	}
	return float64(len(batches)*batchSize) / time.Since(start).Seconds(), err
}

func (s *server) orderBatch(ctx context.Context, size int64, order func(n int64) *ordersv1.OrderRequest) error {
	request := &ordersv1.OrderBatchRequest{Orders: make([]*ordersv1.OrderRequest, size)}
	for i := range request.Orders {
		request.Orders[i] = order(s.sent.Add(1))
	}
	response, err := s.OrderBatch(ctx, request)
	for _, result := range response.GetResults() {
		if result.GetFailure() != nil {
			return fmt.Errorf("an order of a batch was refused: %s", result.GetFailure().GetMessage())
		}
	}
	return err
}
