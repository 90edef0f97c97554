package main

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	retentionPeriod = time.Second
	retentionOrders = 5000
)

// retention sends lookups as fast as they are taken, while readers overlap.
// Whatever does not keep up is worse in the second half of the run than in the first.
func (l *lab) retention(ctx context.Context) error {
	t := newTable("Sustained lookups with a retention of 1 s: worst of the first half, then of the second",
		"store", "lookups/s", "kept past retention, s", "WAL, MB")
	defer t.print()
	halves := func(s sample) string {
		return number(slices.Max(s[:len(s)/2])) + ", " + number(slices.Max(s[len(s)/2:]))
	}
	for _, on := range l.engines {
		run, err := l.sustainLookups(ctx, on)
		if err != nil {
			return err
		}
		l.judge(on, "longest that a ticket outstays retention, s", sample{slices.Max(run.overdue)}, atMost(5))
		wal := ""
		if on == sqlite {
			wal = halves(run.walMB)
			l.judge(on, "largest WAL, MB", sample{slices.Max(run.walMB)}, atMost(150))
		}
		t.add(on.String(), number(run.rate), halves(run.overdue), wal)
	}
	return nil
}

type sustained struct {
	rate           float64
	overdue, walMB sample // four times a second
}

func (l *lab) sustainLookups(ctx context.Context, on engine) (run sustained, _ error) {
	s, err := l.startOrderd(ctx, on, "", append([]string{"--retention", retentionPeriod.String()}, noBackend...)...)
	if err != nil {
		return run, err
	}
	defer s.stop()
	if _, err := drive(ctx, callers, times(retentionOrders), s.order); err != nil {
		return run, err
	}

	var over atomic.Bool
	more := func() bool { return !over.Load() }
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		var sent atomic.Int64
		start := time.Now()
		_, err := drive(ctx, callers, more, func(ctx context.Context) error {
			_, err := s.lookUp(ctx, 1+sent.Add(1)%retentionOrders)
			return err
		})
		run.rate = float64(sent.Load()) / time.Since(start).Seconds()
		return err
	})
	group.Go(func() error {
		// SQLite cannot start its WAL over while any reader is in it.
		_, err := drive(ctx, 2, more, func(ctx context.Context) error {
			_, err := s.ListOrders(ctx, &ordersv1.ListOrdersRequest{})
			return err
		})
		return err
	})
	group.Go(func() error {
		defer over.Store(true)
		markers := markers{server: s}
		for more := during(15 * l.Duration); more() || len(run.overdue) < 2; {
			if err := sleep(ctx, retentionPeriod/4); err != nil {
				return err
			}
			overdue, err := markers.overdue(ctx)
			if err != nil {
				return err
			}
			run.overdue = append(run.overdue, overdue.Seconds())
			if on == sqlite {
				wal, err := os.Stat(s.store.location + "-wal")
				if err != nil {
					return err
				}
				run.walMB = append(run.walMB, float64(wal.Size())/megabyte)
			}
		}
		return nil
	})
	err = group.Wait()
	return run, err
}

// markers are lookups dropped into the stream, to see when they are deleted.
type markers struct {
	server *server
	ids    []string // oldest first
}

// overdue adds a marker, and says how long ago the oldest one left should have gone.
func (m *markers) overdue(ctx context.Context) (time.Duration, error) {
	marker, err := m.server.lookUp(ctx, 1)
	if err != nil {
		return 0, err
	}
	for m.ids = append(m.ids, marker.GetId()); len(m.ids) > 0; m.ids = m.ids[1:] {
		oldest, err := m.server.GetTicket(ctx, &activev1.GetTicketRequest{Id: m.ids[0]})
		switch {
		case status.Code(err) == codes.NotFound:
			continue
		case err != nil || oldest.GetFinishTime() == nil:
			return 0, err
		default:
			return max(0, time.Since(oldest.GetFinishTime().AsTime())-retentionPeriod), nil
		}
	}
	return 0, nil
}
