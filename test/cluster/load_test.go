//go:build integration

package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/cluster/history"
)

const (
	maxCustomers = 2000
	// Past this many unfinished orders, customers come at a tenth of the rate. A slow
	// machine would otherwise build a backlog in which no request meets a running attempt.
	maxBacklog = 1000
)

// A load is a stream of customers with one order each, who note what they are told.
type load struct {
	client   *client.Client
	seed     uint64
	rate     int // The most customers in a second.
	visit    func(customer, context.Context) error
	cursor   string // after the events that have been read
	begun    atomic.Int64
	finished atomic.Int64 // as far as the feed has told

	mu      sync.Mutex
	history history.History // The clients' part of it.
	visits  []history.Visit // The same, for orders with steps.
}

// run sends customers until enough returns true, and waits for them. Their
// client retries, so any error that reaches one of them fails the run.
func (l *load) run(ctx context.Context, enough func() bool) error {
	customers, ctx := errgroup.WithContext(ctx)
	customers.SetLimit(maxCustomers)
	const fullBatch = 10
	pace := time.Tick(fullBatch * time.Second / time.Duration(l.rate))
	for !enough() && ctx.Err() == nil {
		<-pace
		batch := fullBatch
		if l.begun.Load()-l.finished.Load() > maxBacklog {
			batch = 1
		}
		for range batch {
			id := l.begun.Add(1)
			customers.Go(func() error {
				if err := l.serve(ctx, id); err != nil {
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

func (l *load) saw(ticket *activev1.Ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Sightings = append(l.history.Sightings, ticket)
}

func (l *load) cancelled(answer *activev1.Ticket) {
	l.saw(answer)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.CancelAnswers = append(l.history.CancelAnswers, answer)
}

func (l *load) retried(retry history.Retry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Retries = append(l.history.Retries, retry)
}

func (l *load) contested(contest history.Contest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Contests = append(l.history.Contests, contest)
}

func (l *load) erased(ticket string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Erased = append(l.history.Erased, ticket)
}

// followFeed reads the feed from where it was last left, through whichever replica the client
// picks for each page. The function that it returns reads on to the end of the feed.
func (l *load) followFeed(ctx context.Context) (finish func() ([]*ordersv1.OrderEvent, error)) {
	var (
		reader errgroup.Group
		events []*ordersv1.OrderEvent
		atRest atomic.Bool
	)
	reader.Go(func() error {
		earlier, finished := l.finished.Load(), map[string]bool{} // by ticket id
		for request := (&ordersv1.ListOrderEventsRequest{Cursor: l.cursor, PageSize: 100, Wait: durationpb.New(time.Second)}); ; {
			last := atRest.Load()
			page, err := l.client.Orders.ListOrderEvents(ctx, request)
			if err != nil || last && len(page.Events) == 0 {
				return err
			}
			events, request.Cursor, l.cursor = append(events, page.Events...), page.NextCursor, page.NextCursor
			for _, event := range page.Events {
				finished[event.Order.GetTicketId()] = true
			}
			l.finished.Store(earlier + int64(len(finished)))
		}
	})
	return func() ([]*ordersv1.OrderEvent, error) {
		// Asking for the end of the feed makes all that has been committed readable.
		_, err := l.client.Orders.ListOrderEvents(ctx, &ordersv1.ListOrderEventsRequest{Cursor: "now"})
		atRest.Store(true)
		err = errors.Join(err, reader.Wait())
		return events, err
	}
}
