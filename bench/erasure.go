package main

import (
	"context"
	"log"
	"os"
	"sort"
	"strconv"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// erasureRun is what the retention of a big store's old orders costs.
type erasureRun struct {
	with, without   sample  // New orders per second.
	erasedPerSecond float64 // On an idle server.
	stopSeconds     float64
	// The store's size when it is whole, once it is erased, and after a quarter as many new orders.
	wholeMB, erasedMB, refilledMB float64
}

// erasure checks that --order-retention gives way to new orders, and frees space for them.
func (l *lab) erasure(ctx context.Context) error {
	sh := l.shapeOf(kindNamed("addressed"))
	t := newTable("Erasing "+sh.String(), "store", "new orders/s meanwhile", "share of the rate without", "erased/s when idle", "next stop, s",
		"MB whole", "MB erased", "MB after a quarter as many new")
	defer t.print()
	for _, on := range l.engines {
		run, err := l.eraseHistory(ctx, on, sh)
		if err != nil {
			return err
		}
		share := run.with.over(run.without)
		t.add(on.String(), run.with.String(), share.String(), number(run.erasedPerSecond), number(run.stopSeconds),
			number(run.wholeMB), number(run.erasedMB), number(run.refilledMB))
		l.judge(on, "new orders during the retention, share of the rate without", share, atLeast(0.8))
	}
	return nil
}

func (l *lab) eraseHistory(ctx context.Context, on engine, sh shape) (run erasureRun, _ error) {
	template, err := l.template(ctx, on, sh)
	if err != nil {
		return run, err
	}
	st, err := l.newStore(ctx, on, template)
	if err != nil {
		return run, err
	}
	defer st.drop()
	if run.wholeMB, err = sizeMB(ctx, on, st); err != nil {
		return run, err
	}

	// Each start makes the orders from before this moment old enough. The new ones age as it runs.
	began, sent := time.Now(), sh.n
	serve := func(erasing bool, work func(*server) error) error {
		flags := noBackend
		if erasing {
			flags = append([]string{"--order-retention", time.Since(began).String()}, flags...)
		}
		s, err := l.startReplica(ctx, on, st, flags...)
		if err != nil {
			return err
		}
		s.sent.Store(sent)
		err = work(s)
		stopping := time.Now()
		s.stop()
		if sent = s.sent.Load(); erasing {
			run.stopSeconds = time.Since(stopping).Seconds()
		}
		return err
	}

	rates, err := interleave(l.Rounds, []bool{true, false}, func(erasing bool) (rate float64, err error) {
		err = serve(erasing, func(s *server) (err error) {
			if _, err = s.levelRate(ctx, 2*time.Second); err == nil { // The retention begins after a second.
				rate, err = s.levelRate(ctx, 2*l.Duration)
			}
			log.Printf("%s, erasing %v: %s orders/s", on, erasing, number(rate))
			return err
		})
		return rate, err
	})
	if err != nil {
		return run, err
	}
	run.with, run.without = rates[0], rates[1]

	err = serve(true, func(s *server) (err error) {
		run.erasedPerSecond, err = s.awaitErasure(ctx, sh)
		return err
	})
	if err != nil {
		return run, err
	}
	err = run.refill(ctx, on, st, func() error {
		return serve(false, func(s *server) error {
			if err := s.resume(ctx); err != nil {
				return err
			}
			return s.sendOrders(ctx, shape{kind: sh.kind, n: sh.n / 4})
		})
	})
	return run, err
}

// refill measures the store before and after it takes new orders.
func (run *erasureRun) refill(ctx context.Context, on engine, st store, send func() error) (err error) {
	if on == postgres {
		err = execute(ctx, st.location, "VACUUM") // Autovacuum would, within minutes.
	}
	if err == nil {
		run.erasedMB, err = sizeMB(ctx, on, st)
	}
	if err == nil {
		err = send()
	}
	if err == nil {
		run.refilledMB, err = sizeMB(ctx, on, st)
	}
	return err
}

// awaitErasure returns the rate of erasure, once that has reached the shape's last order.
func (s *server) awaitErasure(ctx context.Context, sh shape) (float64, error) {
	// Orders are erased as they finished, which is nearly by number.
	erased := func(*activev1.Pool) int64 {
		return int64(sort.Search(int(sh.n), func(i int) bool {
			order, _ := s.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: orderID(int64(i) + 1)}) // After an error, await gives up.
			return !order.GetErased()
		}))
	}
	before, start := erased(nil), time.Now()
	err := s.await(ctx, erased, sh.n)
	return float64(sh.n-before) / time.Since(start).Seconds(), err
}

func sizeMB(ctx context.Context, on engine, st store) (float64, error) {
	if on == sqlite {
		file, err := os.Stat(st.location)
		if err != nil {
			return 0, err
		}
		return float64(file.Size()) / megabyte, nil
	}
	size, err := query(ctx, st.location, "SELECT pg_database_size(current_database())::text")
	if err != nil {
		return 0, err
	}
	bytes, err := strconv.ParseFloat(size[0], 64)
	return bytes / megabyte, err
}
