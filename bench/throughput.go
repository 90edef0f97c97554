package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/orderd/orderd/bench/internal/peer"
)

// contender is a queue on a store. The zero value is the no-op server.
type contender struct {
	queue       string
	on          engine
	connections int // DBOS only
}

// untuned is the no-op server with the defaults of grpc-go and the collector.
const untuned = "untuned"

// baseline is the older orderd that --baseline names.
const baseline = "baseline"

// The contenders whose orders have three steps: orderd, and DBOS.
const withSteps, dbos = "steps", "dbos"

func (c contender) String() string {
	switch c.queue {
	case "":
		return "no-op server"
	case untuned:
		return "no-op server, untuned"
	case jetStream:
		return "JetStream, unsynced"
	case jetStreamSynced:
		return "JetStream, synced"
	case baseline:
		return fmt.Sprintf("the baseline on %s", c.on)
	case withSteps:
		return fmt.Sprintf("orderd on %s, three steps", c.on)
	case dbos:
		return fmt.Sprintf("DBOS on %s, three steps, %d connections", c.on, c.connections)
	case "river":
		return fmt.Sprintf("River on %s, one insert per call", c.on)
	case "river-batched":
		return fmt.Sprintf("River on %s, inserts batched", c.on)
	default:
		return fmt.Sprintf("orderd on %s", c.on)
	}
}

func (l *lab) start(ctx context.Context, c contender) (*server, error) {
	switch c.queue {
	case "":
		return startPeer(ctx, "noop")
	case untuned:
		return startPeer(ctx, "noop", "--untuned")
	case jetStream, jetStreamSynced:
		return l.startJetStream(ctx, c.queue == jetStreamSynced)
	case "orderd", baseline:
		return l.withStore(ctx, c.on, "", func(st store) (*server, error) {
			return l.startBinary(ctx, l.binary(c.queue == baseline), c.on, st, noBackend...)
		})
	case withSteps:
		flags, err := l.backendsFlags(stepsFile)
		if err != nil {
			return nil, err
		}
		s, err := l.startOrderd(ctx, c.on, "", flags...)
		if err == nil {
			s.steps = 3
		}
		return s, err
	case dbos:
		return l.withStore(ctx, c.on, "", func(st store) (*server, error) {
			return startPeer(ctx, dbos, "--store", st.location, "--connections", strconv.Itoa(c.connections))
		})
	default:
		return l.withStore(ctx, c.on, "", func(st store) (*server, error) {
			s, err := startPeer(ctx, "river", "--store", st.location, "--batchers", strconv.Itoa(l.batchers(c)),
				"--workers", strconv.Itoa(l.RiverWorkers), "--cooldown", l.RiverCooldown.String())
			if err == nil {
				s.tail = peer.RiverTail
			}
			return s, err
		})
	}
}

func (l *lab) batchers(c contender) int {
	switch {
	case c.queue == "river":
		return 0
	case c.on == sqlite:
		return 1 // it has one writer
	default:
		return l.RiverBatchers
	}
}

// againstNoop lists the no-op server, then the queues on each store.
func (l *lab) againstNoop(queues ...string) []contender {
	contenders := []contender{{}}
	for i, on := range l.engines {
		for _, queue := range queues {
			switch {
			case queue == dbos && on == postgres:
				for _, connections := range l.DBOSConnections {
					contenders = append(contenders, contender{queue, on, connections})
				}
			case queue == dbos: // It is measured on PostgreSQL only.
			case !strings.HasPrefix(queue, jetStream):
				contenders = append(contenders, contender{queue: queue, on: on})
			case i == 0: // It has a store of its own.
				contenders = append(contenders, contender{queue: queue})
			}
		}
	}
	return contenders
}

// round is one run of the load. CPU time and commits are per order.
type round struct {
	rate, acceptMedian, acceptP99, cpuMicros, commits, peakMB float64
}

func rate(r round) float64 { return r.rate }

// round sends orders for d, and stops the clock when they are finished too.
func (s *server) round(ctx context.Context, d time.Duration) (round, error) {
	before, err := s.usage(ctx)
	if err != nil {
		return round{}, err
	}
	start := time.Now()
	latencies, err := drive(ctx, callers, during(d), s.order)
	if err != nil {
		return round{}, err
	}
	if err := s.await(ctx, s.confirmed, s.sent.Load()-s.tail); err != nil {
		return round{}, err
	}
	if s.isOrderd() {
		// orderd counts a success once the store has taken it, but an older one may count
		// it sooner. Once a later order is seen confirmed, the earlier ones are stored
		// in either, and both pay for that order.
		if err := s.orderAndWatch(ctx); err != nil {
			return round{}, err
		}
	}
	elapsed := time.Since(start)
	if err := s.await(ctx, s.confirmed, s.sent.Load()); err != nil {
		return round{}, err
	}
	after, err := s.usage(ctx)
	orders := float64(len(latencies))
	return round{
		rate:         orders / elapsed.Seconds(),
		acceptMedian: latencies.median(),
		acceptP99:    latencies.quantile(0.99),
		cpuMicros:    (after.cpuSeconds - before.cpuSeconds) * 1e6 / orders,
		commits:      (after.commits - before.commits) / orders,
		peakMB:       after.peakMB,
	}, err
}

// warmUp is long enough to open connections and prepare statements.
func (l *lab) warmUp() time.Duration { return l.Duration / 5 }

// freshRound starts a new process on a new store, so that no contender's
// background work runs during another's turn.
func (l *lab) freshRound(ctx context.Context, c contender) (round, error) {
	s, err := l.start(ctx, c)
	if err != nil {
		return round{}, err
	}
	defer s.stop()
	if _, err := s.round(ctx, l.warmUp()); err != nil {
		return round{}, err
	}
	result, err := s.round(ctx, l.Duration)
	if err == nil {
		log.Printf("%s: %s orders/s", c, number(result.rate))
	}
	return result, err
}

func (l *lab) throughput(ctx context.Context) error {
	if slices.Contains(l.Contenders, baseline) {
		if err := l.buildBaseline(ctx); err != nil {
			return err
		}
	}
	contenders := slices.Insert(l.againstNoop(l.Contenders...), 1, contender{queue: untuned})
	results, err := interleave(l.Rounds, contenders, func(c contender) (round, error) { return l.freshRound(ctx, c) })
	if err != nil {
		return err
	}

	t := newTable("Throughput", "server", "orders/s", "share of no-op", "of untuned", "accept median, ms", "accept p99, ms", "CPU per order, µs", "peak memory, MB")
	limit := sampleOf(results[0], rate)
	for i, c := range contenders {
		rates := sampleOf(results[i], rate)
		median := func(figure func(round) float64) string { return number(sampleOf(results[i], figure).median()) }
		t.add(c.String(), rates.String(), rates.over(limit).String(), number(rates.over(sampleOf(results[1], rate)).median()),
			median(func(r round) float64 { return r.acceptMedian }), median(func(r round) float64 { return r.acceptP99 }),
			median(func(r round) float64 { return r.cpuMicros }), median(func(r round) float64 { return r.peakMB }))
	}
	t.print()

	// best returns the rates of the fastest way that a queue was run on a store, or nil.
	best := func(on engine, queues ...string) (fastest sample) {
		for i, c := range contenders {
			rates := sampleOf(results[i], rate)
			if c.on == on && slices.Contains(queues, c.queue) && (fastest == nil || rates.median() > fastest.median()) {
				fastest = rates
			}
		}
		return fastest
	}
	ratios := newTable("orderd against its peers", "store", "times the baseline", "times River's best", "times synced JetStream", "times unsynced JetStream",
		"three steps, times one", "three steps, times DBOS's best")
	for _, on := range l.engines {
		ours, steps := best(on, "orderd"), best(on, withSteps)
		lead, stepsShare, stepsLead := ours.over(best(on, baseline)), steps.over(ours), steps.over(best(on, dbos))
		ratios.add(on.String(), lead.String(), ours.over(best(on, "river", "river-batched")).String(),
			ours.over(best("", jetStreamSynced)).String(), ours.over(best("", jetStream)).String(), stepsShare.String(), stepsLead.String())
		l.judge(on, "times the baseline", lead, atLeast(0.9))
		l.judge(on, "three steps, times one step", stepsShare, atLeast(0.4))
		l.judge(on, "three steps, times DBOS's best", stepsLead, atLeast(5))
		if i := slices.Index(contenders, contender{queue: "orderd", on: on}); i >= 0 {
			l.judge(on, "commits per order", sampleOf(results[i], func(r round) float64 { return r.commits }), atMost(0.2))
		}
	}
	ratios.print()
	return nil
}
