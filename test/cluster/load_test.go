//go:build integration

package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/test/cluster/history"
)

const (
	ordersPerSecond = 200
	maxCustomers    = 2000
)

// A load is a stream of customers with one order each, who note what they are told.
type load struct {
	client *client.Client
	seed   uint64
	begun  atomic.Int64

	mu      sync.Mutex
	history history.History // The clients' part of it.
}

// run sends customers until enough returns true, and waits for them. Their
// client retries, so any error that reaches one of them fails the run.
func (l *load) run(ctx context.Context, enough func() bool) error {
	customers, ctx := errgroup.WithContext(ctx)
	customers.SetLimit(maxCustomers)
	const batch = 10
	pace := time.Tick(batch * time.Second / ordersPerSecond)
	for !enough() && ctx.Err() == nil {
		<-pace
		for range batch {
			id := l.begun.Add(1)
			customers.Go(func() error {
				if err := l.visit(ctx, id); err != nil {
					return fmt.Errorf("order %d: %w", id, err)
				}
				return nil
			})
		}
	}
	return customers.Wait()
}

func (l *load) acknowledged(call history.Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Calls = append(l.history.Calls, call)
}

func (l *load) saw(ticket *activev1.Ticket, source history.Source) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Sightings = append(l.history.Sightings, history.Sighting{Ticket: ticket, Source: source})
}

func (l *load) retried(retry history.Retry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Retries = append(l.history.Retries, retry)
}
