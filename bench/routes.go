package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// route is a way for orders to be fulfilled. Only flags is required.
type route struct {
	flags    []string
	setUp    func(context.Context, *server) error // before the warm-up
	serve    func(context.Context, *server) error // the backend's own calls, until the context ends
	finished func(*activev1.Pool) int64           // orders so far; by default the attempts that succeeded
}

func counted(orders *atomic.Int64) func(*activev1.Pool) int64 {
	return func(*activev1.Pool) int64 { return orders.Load() }
}

// backendsFlags writes a backends file. It may name the backends of _hook/backends.go.
func (l *lab) backendsFlags(yaml string) ([]string, error) {
	file := filepath.Join(l.scratch, "backends.yaml")
	return []string{"--backends", file, "--webhook-secret", webhookSecret, "--workers", strconv.Itoa(workers)}, os.WriteFile(file, []byte(yaml), 0o600)
}

// webhook serves the handler until the round ends, and returns its URL.
func (t *trial) webhook(handler http.HandlerFunc) string {
	backend := httptest.NewServer(handler)
	t.atEnd(backend.Close)
	return backend.URL
}

func confirm(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(w, "receipt")
}

func toNoBackend(*trial) (route, error) { return route{flags: noBackend}, nil }

func toCommand(*trial) (route, error) {
	return route{flags: []string{"--fulfill-command", "/bin/true"}}, nil
}

func toWebhook(t *trial) (route, error) {
	return route{flags: webhookFlags(t.webhook(confirm), workers)}, nil
}

func toNotification(t *trial) (route, error) {
	var notified atomic.Int64
	storefront := t.webhook(func(w http.ResponseWriter, r *http.Request) {
		confirm(w, r)
		notified.Add(1)
	})
	return route{
		flags: append(webhookFlags(t.webhook(confirm), workers), "--notify-url", storefront),
		// Each order has two attempts, and the second counts once its delivery is stored.
		finished: func(pool *activev1.Pool) int64 { return min(notified.Load(), pool.GetSucceeded()/2) },
	}, nil
}

const stepsFile = `steps:
  - {name: charge,  backend: empty-1, undo: skip}
  - {name: reserve, backend: empty-2, undo: skip}
  - {name: ship,    backend: empty-3}
`

func toThreeSteps(t *trial) (route, error) {
	flags, err := t.lab.backendsFlags(stepsFile)
	return route{flags: flags, finished: func(pool *activev1.Pool) int64 { return pool.GetSucceeded() / 3 }}, err
}

// besideIdleBackends sends each idle backend one order first, so that orderd has state for all of them.
func besideIdleBackends(t *trial) (route, error) {
	const idle = 1000
	name := func(n int64) string { return "idle-" + strconv.FormatInt(n, 10) }
	url := t.webhook(confirm)
	var backends, routing strings.Builder
	for n := range int64(idle) {
		fmt.Fprintf(&backends, "  %s: {url: %q}\n", name(n), url)
		fmt.Fprintf(&routing, "      %s: %[1]s\n", name(n))
	}
	flags, err := t.lab.backendsFlags("backends:\n" + backends.String() + "steps:\n  - name: ship\n    backend: empty-1\n    accounts:\n" + routing.String())
	return route{flags: flags, setUp: func(ctx context.Context, s *server) error {
		err := s.orderBatch(ctx, idle, func(n int64) *ordersv1.OrderRequest {
			order := plainOrder(n)
			order.Account = name(n % idle)
			return order
		})
		if err != nil {
			return err
		}
		return s.await(ctx, succeeded, idle)
	}}, err
}

var receipt = &ordersv1.CompleteOrderRequest_Receipt{Receipt: "receipt"}

func toCallback(t *trial) (route, error) {
	// An answer that overtook its 202 would spare orderd the storing of the wait.
	const later = 20 * time.Millisecond
	type promise struct {
		Data struct{ OrderNumber string }
		due  time.Time
	}
	promises := make(chan promise, 1<<16)
	url := t.webhook(func(w http.ResponseWriter, r *http.Request) {
		p := promise{due: time.Now().Add(later)}
		if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		select {
		case promises <- p:
			w.WriteHeader(http.StatusAccepted)
		case <-r.Context().Done():
		}
	})

	var completed atomic.Int64
	serve := func(ctx context.Context, s *server) error {
		_, err := drive(ctx, callers, always, func(ctx context.Context) error {
			select {
			case p := <-promises:
				time.Sleep(time.Until(p.due))
				defer completed.Add(1)
				_, err := s.CompleteOrder(ctx, &ordersv1.CompleteOrderRequest{OrderNumber: p.Data.OrderNumber, Answer: receipt})
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		return err
	}
	return route{flags: append(webhookFlags(url, workers), "--callback-timeout=1h"), serve: serve, finished: counted(&completed)}, nil
}

// toFetchers has each fetcher answer all of its pieces at once, and then fetch again.
func toFetchers(t *trial) (route, error) {
	const fetchers, pieces = 8, 100
	var completed atomic.Int64
	serve := func(ctx context.Context, s *server) error {
		_, err := drive(ctx, fetchers, always, func(ctx context.Context) error {
			fetched, err := s.FetchWork(ctx, &ordersv1.FetchWorkRequest{Backend: "default", MaxCount: pieces, Wait: durationpb.New(10 * time.Second)})
			if err != nil {
				return err
			}
			var answers errgroup.Group
			for _, work := range fetched.GetWork() {
				answers.Go(func() error {
					defer completed.Add(1)
					order := work.GetData()
					_, err := s.CompleteOrder(ctx, &ordersv1.CompleteOrderRequest{
						OrderNumber: order.GetOrderNumber(), WorkId: order.GetWorkId(), AttemptCount: order.GetAttemptCount(), Answer: receipt,
					})
					return err
				})
			}
			return answers.Wait()
		})
		return err
	}
	flags, err := t.lab.backendsFlags("backends: {default: {fetch: true}}")
	return route{flags: flags, serve: serve, finished: counted(&completed)}, err
}

type grpcBackend struct {
	ordersv1.UnimplementedBackendServiceServer
}

func (grpcBackend) Perform(context.Context, *ordersv1.PerformRequest) (*ordersv1.PerformResponse, error) {
	return &ordersv1.PerformResponse{Answer: &ordersv1.PerformResponse_Receipt{Receipt: "receipt"}}, nil
}

func toGRPCBackend(t *trial) (route, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return route{}, err
	}
	backend := grpc.NewServer()
	ordersv1.RegisterBackendServiceServer(backend, grpcBackend{})
	go func() { _ = backend.Serve(listener) }() // If it fails, no order finishes.
	t.atEnd(backend.Stop)
	flags, err := t.lab.backendsFlags(fmt.Sprintf("backends: {default: {grpc: %q}}", listener.Addr()))
	return route{flags: flags}, err
}
