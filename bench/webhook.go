package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
)

// window is longer than a round, because orders leave a slow backend in waves.
func (l *lab) window() time.Duration { return 2 * l.Duration }

// webhook compares a large pool with as many callers that skip the queue.
func (l *lab) webhook(ctx context.Context) error {
	const workers = 1000
	contenders := l.againstNoop("orderd")
	rates, err := interleave(l.Rounds, contenders, func(c contender) (float64, error) {
		if c == (contender{}) {
			return l.directRate(ctx, workers)
		}
		return l.poolRate(ctx, c.on, 1, workers)
	})
	if err != nil {
		return err
	}

	t := newTable("1,000 workers on a webhook that takes 100 ms", "path", "orders/s", "share of direct")
	direct, share := sample(rates[0]), map[engine]target{sqlite: atLeast(0.8), postgres: atLeast(0.7)}
	t.add("direct", direct.String(), "")
	for i, on := range l.engines {
		queued := sample(rates[i+1])
		t.add("orderd on "+on.String(), queued.String(), queued.over(direct).String())
		l.judge(on, "1,000 workers on a slow webhook, share of direct calls", queued.over(direct), share[on])
	}
	t.print()
	return nil
}

// replicas checks that pools add up when the backend is what they wait for.
func (l *lab) replicas(ctx context.Context) error {
	if !l.onPostgres() {
		return nil
	}
	const workers = 64
	rates, err := interleave(l.Rounds, []int{1, 3}, func(replicas int) (float64, error) {
		return l.poolRate(ctx, postgres, replicas, workers)
	})
	if err != nil {
		return err
	}
	one, three := sample(rates[0]), sample(rates[1])
	t := newTable("Replicas of 64 workers on a webhook that takes 100 ms", "replicas", "orders/s", "times one")
	t.add("1", one.String(), "")
	t.add("3", three.String(), three.over(one).String())
	t.print()
	l.judge(postgres, "three replicas, times one", three.over(one), atLeast(2.7))
	return nil
}

func (l *lab) directRate(ctx context.Context, callers int) (float64, error) {
	backend := newSlowBackend(callers)
	defer backend.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	defer client.CloseIdleConnections()

	var sent, answered atomic.Int64
	return backend.steadyRate(ctx, l.window(), steadyLoad{
		callers: callers,
		send: func(ctx context.Context) error {
			body, err := protojson.Marshal(newOrder(sent.Add(1), merchants))
			if err != nil {
				return err
			}
			if _, err := fetch(ctx, client, http.MethodPost, backend.URL, bytes.NewReader(body)); err != nil {
				return err
			}
			answered.Add(1)
			return nil
		},
		finished: func(context.Context) (int64, error) { return answered.Load(), nil },
	})
}

// poolRate spreads the load over replicas of one store, as a balancer would.
func (l *lab) poolRate(ctx context.Context, on engine, replicas, workers int) (float64, error) {
	backend := newSlowBackend(replicas * workers)
	defer backend.Close()
	st, err := l.newStore(ctx, on, "")
	if err != nil {
		return 0, err
	}
	defer st.drop()
	servers := make([]*server, replicas)
	for i := range servers {
		if servers[i], err = l.startReplica(ctx, on, st, webhookFlags(backend.URL, workers)...); err != nil {
			return 0, fmt.Errorf("replica %d: %w", i+1, err)
		}
		defer servers[i].stop()
	}

	var sent atomic.Int64
	rate, err := backend.steadyRate(ctx, l.window(), steadyLoad{
		callers: callers,
		send: func(ctx context.Context) error {
			n := sent.Add(1)
			_, err := servers[n%int64(replicas)].Order(ctx, newOrder(n, merchants))
			return err
		},
		finished: func(ctx context.Context) (total int64, _ error) {
			for _, s := range servers {
				n, err := s.count(ctx, succeeded)
				if err != nil {
					return 0, err
				}
				total += n
			}
			return total, nil
		},
	})
	if err == nil {
		log.Printf("%d × %d workers on %s: %s orders/s", replicas, workers, on, number(rate))
	}
	return rate, err
}
