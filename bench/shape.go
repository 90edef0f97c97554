package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	fullLine = 1000
	// minSize gives the smallest store, a tenth of a tenth, something to hold.
	minSize = 1000
	// fillers is how many callers fill a store: enough for commits to cost nothing.
	fillers = 1024
	// roomForAll lifts the queue limit, which the waiting orders alone would reach.
	roomForAll = "--queue-limit=1000000000"
)

// shape is a way for a store to be big. Each has order 0 confirmed, for lookups,
// and orders 1 to n in the state that it is named for. Its pool is paused.
type shape struct {
	name string
	n    int64
}

func (l *lab) shapes() []shape {
	size := int64(l.Size)
	sizes := map[string]int64{"finished": size, "waiting": size, "retrying": size / 10, "lines": max(1, size/10/fullLine)}
	shapes := make([]shape, len(l.Shapes))
	for i, name := range l.Shapes {
		shapes[i] = shape{name, sizes[name]}
	}
	return shapes
}

func (s shape) tenth() shape { return shape{s.name, max(1, s.n/10)} }

func (s shape) String() string {
	if s.name == "lines" {
		return count(s.n) + " full lines"
	}
	return count(s.n) + " " + s.name
}

// unfinished is how many calls of the store are queued or retrying.
func (s shape) unfinished() int64 {
	switch s.name {
	case "finished":
		return 0
	case "lines":
		return s.n * fullLine
	default:
		return s.n
	}
}

func unfinished(pool *activev1.Pool) int64 { return pool.GetQueued() + pool.GetRetrying() }

// makeShape fills a SQLite store through orderd's own API, so that it holds
// exactly what orderd writes. The caller drops it.
func (l *lab) makeShape(ctx context.Context, sh shape) (st store, err error) {
	fill, from := l.fillRetrying, ""
	switch sh.name {
	case "waiting":
		fill = l.fillWaiting
	case "finished":
		// Working off a backlog is quicker than sending it again.
		fill = l.finishBacklog
		if from, err = l.template(ctx, sqlite, shape{"waiting", sh.n}); err != nil {
			return store{}, err
		}
	}
	if st, err = l.newStore(ctx, sqlite, from); err != nil {
		return store{}, err
	}
	return st, fill(ctx, st, sh)
}

// session runs orderd on the store for some steps, and leaves its pool paused.
func (l *lab) session(ctx context.Context, st store, flags []string, steps func(*server) error) error {
	s, err := l.startReplica(ctx, sqlite, st, append([]string{roomForAll}, flags...)...)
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
	if _, err := s.Order(ctx, newOrder(0)); err != nil {
		return err
	}
	return s.await(ctx, succeeded, 1)
}

func (l *lab) fillWaiting(ctx context.Context, st store, sh shape) error {
	return l.session(ctx, st, noBackend, func(s *server) error {
		if err := s.confirmOrderZero(ctx); err != nil {
			return err
		}
		if err := s.pause(ctx); err != nil {
			return err
		}
		_, err := drive(ctx, fillers, times(sh.n), s.order)
		return err
	})
}

func (l *lab) finishBacklog(ctx context.Context, st store, sh shape) error {
	return l.session(ctx, st, []string{"--no-backend", "--workers=1024"}, func(s *server) error {
		if err := s.resume(ctx); err != nil {
			return err
		}
		return s.await(ctx, succeeded, sh.n)
	})
}

// fillRetrying fails each order once, with a pause of years before its next
// attempt. For lines, it then queues lookups behind each of them.
func (l *lab) fillRetrying(ctx context.Context, st store, sh shape) error {
	var down atomic.Bool
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer backend.Close()

	flags := append(webhookFlags(backend.URL, 256), "--retry-min=40000h", "--retry-max=40000h", "--log-level=error")
	return l.session(ctx, st, flags, func(s *server) error {
		if err := s.confirmOrderZero(ctx); err != nil {
			return err
		}
		down.Store(true)
		if _, err := drive(ctx, fillers, times(sh.n), s.order); err != nil {
			return err
		}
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
