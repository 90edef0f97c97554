package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const batchCallers, batchSize = 8, 100

// sender is an interface through which orders come in.
type sender struct {
	callers int
	send    func(context.Context, *server) error
}

func (s sender) from(callers int) sender { return sender{callers, s.send} }

func byGRPC(form orderForm) sender {
	return sender{callers, func(ctx context.Context, s *server) error {
		_, err := s.Order(ctx, s.next(form))
		return err
	}}
}

// httpClient keeps a connection for each caller.
var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}

func byHTTP(form orderForm) sender {
	return sender{callers, func(ctx context.Context, s *server) error {
		body, err := protojson.Marshal(s.next(form))
		if err == nil {
			_, err = fetch(ctx, httpClient, http.MethodPost, s.httpURL+"/v1/orders", bytes.NewReader(body))
		}
		return err
	}}
}

func inBatches(form orderForm) sender {
	return sender{batchCallers, func(ctx context.Context, s *server) error { return s.orderBatch(ctx, batchSize, form) }}
}

func (s *server) orderBatch(ctx context.Context, size int64, form orderForm) error {
	request := &ordersv1.OrderBatchRequest{Orders: make([]*ordersv1.OrderRequest, size)}
	for i := range request.Orders {
		request.Orders[i] = s.next(form)
	}
	response, err := s.OrderBatch(ctx, request)
	for _, result := range response.GetResults() {
		if result.GetFailure() != nil {
			return fmt.Errorf("an order of a batch was refused: %s", result.GetFailure().GetMessage())
		}
	}
	return err
}

// orders times orders from a sender to the end of a route, so that a server gains
// nothing by accepting faster than it works.
func orders(from sender, open func(*trial) (route, error)) func(context.Context, *trial) (float64, error) {
	return func(ctx context.Context, t *trial) (rate float64, _ error) {
		to, err := open(t)
		if err != nil {
			return 0, err
		}
		s, err := t.start(ctx, to.flags...)
		if err != nil {
			return 0, err
		}
		if to.setUp != nil {
			if err := to.setUp(ctx, s); err != nil {
				return 0, err
			}
		}
		finished := to.finished
		if finished == nil {
			finished = succeeded
		}

		group, ctx := errgroup.WithContext(ctx)
		serving, stop := context.WithCancel(ctx)
		if to.serve != nil {
			group.Go(func() error {
				if err := to.serve(serving, s); serving.Err() == nil {
					return err
				}
				return nil
			})
		}
		group.Go(func() (err error) {
			defer stop()
			rate, err = t.rate(func(d time.Duration) (int64, error) {
				before := s.sent.Load()
				if _, err := drive(ctx, from.callers, during(d), func(ctx context.Context) error { return from.send(ctx, s) }); err != nil {
					return 0, err
				}
				return s.sent.Load() - before, s.await(ctx, finished, s.taken())
			})
			if err != nil {
				return err
			}
			// Anything else that was counted would have stopped the clock early.
			total, err := s.count(ctx, finished)
			if err == nil && total != s.taken() {
				err = fmt.Errorf("%d orders were sent, but %d counted as finished", s.taken(), total)
			}
			return err
		})
		err = group.Wait()
		return rate, err
	}
}
