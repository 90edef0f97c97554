package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// sized is what one shape costs.
type sized struct {
	reads       []readCost
	rate, empty sample
	lookupMS    sample
	peakMB      float64
}

// size checks that cost does not grow with what the store holds.
func (l *lab) size(ctx context.Context) error {
	if err := l.fillShapes(ctx); err != nil {
		return err
	}
	for _, on := range l.engines {
		if err := l.sizeOn(ctx, on); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) sizeOn(ctx context.Context, on engine) error {
	readTable := newTable("Reads of big stores on "+on.String()+": ms, and times the cost at a tenth of the size", "read")
	defer readTable.print()
	loadTable := newTable("Big stores on "+on.String(), "store", "orders/s", "share of an empty store", "lookup, ms", "peak memory, MB")
	defer loadTable.print()

	for _, sh := range l.shapes() {
		log.Printf("%s on %s", sh, on)
		result, err := l.measureShape(ctx, on, sh)
		if err != nil {
			return fmt.Errorf("%s on %s: %w", sh, on, err)
		}
		share := result.rate.over(result.empty)
		loadTable.add(sh.String(), result.rate.String(), share.String(), result.lookupMS.String(), number(result.peakMB))
		readTable.columns = append(readTable.columns, sh.String())
		for i, cost := range result.reads {
			if i == len(readTable.rows) {
				readTable.add(cost.name)
			}
			readTable.rows[i] = append(readTable.rows[i], fmt.Sprintf("%.2f, %.1f×", cost.full.median(), cost.growth().median()))
		}

		worst := slices.MaxFunc(result.reads, func(a, b readCost) int { return cmp.Compare(a.growth().median(), b.growth().median()) })
		l.judge(on, sh.String()+", share of an empty store's throughput", share, atLeast(sh.share))
		l.judge(on, sh.String()+", worst read ("+worst.name+"), times a tenth", worst.growth(), atMost(2))
		l.judge(on, sh.String()+", peak memory, MB", sample{result.peakMB}, atMost(150))
		if sh.name == "waiting" {
			// Not the median: only the first lookup would wait for the whole backlog.
			l.judge(on, sh.String()+", slowest lookup, ms", sample{slices.Max(result.lookupMS)}, atMost(1000))
		}
	}
	return nil
}

func (l *lab) measureShape(ctx context.Context, on engine, sh shape) (result sized, _ error) {
	full, err := l.startBig(ctx, on, sh)
	if err != nil {
		return result, err
	}
	defer full.stop()
	tenth, err := l.startBig(ctx, on, sh.tenth())
	if err != nil {
		return result, err
	}
	result.reads, err = l.readCosts(ctx, full, tenth)
	tenth.stop()
	if err != nil {
		return result, err
	}

	if _, err := full.levelRate(ctx, l.warmUp()); err != nil {
		return result, err
	}
	rates, err := interleave(l.Rounds, []string{"full", "empty"}, func(which string) (float64, error) {
		if which == "full" {
			return full.levelRate(ctx, l.Duration)
		}
		return l.emptyRate(ctx, on, sh.accounts)
	})
	if err != nil {
		return result, err
	}
	result.rate, result.empty = rates[0], rates[1]

	if result.lookupMS, err = full.lookups(ctx); err != nil {
		return result, err
	}
	used, err := full.usage(ctx)
	result.peakMB = used.peakMB
	return result, err
}

func (l *lab) emptyRate(ctx context.Context, on engine, among accounts) (float64, error) {
	s, err := l.startOrderd(ctx, on, "", noBackend...)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	s.accounts = among
	if _, err := s.levelRate(ctx, l.warmUp()); err != nil {
		return 0, err
	}
	return s.levelRate(ctx, l.Duration)
}

// startBig serves a copy of a shape, and checks that it is what it claims to be.
func (l *lab) startBig(ctx context.Context, on engine, sh shape) (_ *bigStore, err error) {
	template, err := l.template(ctx, on, sh)
	if err != nil {
		return nil, err
	}
	// With a shorter --retry-max than the fill's, orderd would check every retry for a step of the clock during the rounds.
	s, err := l.startOrderd(ctx, on, template, append([]string{roomForAll, "--retry-max=" + years.String()}, noBackend...)...)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.stop()
		}
	}()
	s.accounts = sh.accounts
	s.sent.Store(sh.n)
	if err := s.await(ctx, unfinished, sh.unfinished()); err != nil {
		return nil, fmt.Errorf("the cached store has too few unfinished calls: %w", err)
	}
	middle, err := s.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: orderID(sh.n / 2)})
	return &bigStore{server: s, shape: sh, middle: middle.GetCreateTime()}, err
}

// levelRate is a round that leaves the backlog as it found it. The pool runs only
// meanwhile. If it finishes more orders than the callers send, the clock runs on
// until they have made up the difference, so that every order counted stands for
// one accepted and one finished.
func (s *server) levelRate(ctx context.Context, d time.Duration) (float64, error) {
	sentBefore := s.sent.Load()
	accepted := func() int64 { return s.sent.Load() - sentBefore }
	finishedBefore, err := s.count(ctx, succeeded)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := s.resume(ctx); err != nil {
		return 0, err
	}
	if _, err := drive(ctx, callers, during(d), s.order); err != nil {
		return 0, err
	}
	if err := s.await(ctx, succeeded, finishedBefore+accepted()); err != nil {
		return 0, err
	}
	if err := s.pause(ctx); err != nil {
		return 0, err
	}
	for {
		finished, err := s.count(ctx, succeeded)
		owed := finished - finishedBefore - accepted()
		if err != nil || owed <= 0 {
			return float64(accepted()) / time.Since(start).Seconds(), err
		}
		if _, err := drive(ctx, callers, times(owed), s.order); err != nil {
			return 0, err
		}
	}
}

// lookups times FindOrderDetails to its result while the pool works on the backlog.
func (b *bigStore) lookups(ctx context.Context) (sample, error) {
	if err := b.resume(ctx); err != nil {
		return nil, err
	}
	return drive(ctx, 1, times(9), func(ctx context.Context) error {
		ticket, err := b.lookUp(ctx, 0)
		if err != nil {
			return err
		}
		return b.watch(ctx, ticket.GetId())
	})
}
