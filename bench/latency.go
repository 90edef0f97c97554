package main

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// latency times one order at a time on a server with nothing else to do.
func (l *lab) latency(ctx context.Context) error {
	contenders := l.againstNoop("orderd")
	results, err := interleave(l.Rounds, contenders, func(c contender) (sample, error) {
		s, err := l.start(ctx, c)
		if err != nil {
			return nil, err
		}
		defer s.stop()
		call := s.orderAndWatch
		if c == (contender{}) {
			call = s.order
		}
		if _, err := drive(ctx, 1, during(l.warmUp()), call); err != nil {
			return nil, err
		}
		return drive(ctx, 1, during(l.Duration/2), call)
	})
	if err != nil {
		return err
	}

	t := newTable("Order to confirmed on an idle server", "server", "median, ms", "p99, ms", "no-op round trips")
	roundTrip := sampleOf(results[0], sample.median)
	for i, c := range contenders {
		medians := sampleOf(results[i], sample.median)
		p99 := sampleOf(results[i], func(s sample) float64 { return s.quantile(0.99) })
		t.add(c.String(), medians.String(), p99.String(), medians.over(roundTrip).String())
	}
	t.print()
	return nil
}

func (s *server) orderAndWatch(ctx context.Context) error {
	var header metadata.MD
	if _, err := s.Order(ctx, newOrder(s.sent.Add(1), merchants), grpc.Header(&header)); err != nil {
		return err
	}
	ids := header.Get("ticket-id")
	if len(ids) != 1 {
		return fmt.Errorf("the reply names %d tickets", len(ids))
	}
	return s.watch(ctx, ids[0])
}

// watch returns when a stream shows that the ticket has succeeded. One that ends
// without is an error.
func (s *server) watch(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := s.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: id})
	if err != nil {
		return err
	}
	for {
		ticket, err := stream.Recv()
		if err != nil {
			return fmt.Errorf("ticket %s did not succeed: %w", id, err)
		}
		if ticket.GetState() == activev1.State_STATE_SUCCEEDED {
			return nil
		}
	}
}
