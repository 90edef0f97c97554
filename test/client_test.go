package test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func patientClient(t *testing.T, servers ...string) (*client.Client, context.Context) {
	t.Helper()
	c, err := client.New(client.Config{Servers: servers, Patience: harness.Patience})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return c, ctx
}

func TestAFutureResumesAcrossACrashAndAStop(t *testing.T) {
	t.Parallel()
	backend := newMoodyBackend(t)
	server := harness.Start(t, backend.flag, "--retry-min=10ms", "--drain=0s")
	c, ctx := patientClient(t, server.Addr)
	future, err := c.Order(ctx, &ordersv1.OrderRequest{OrderId: 1, Account: "slow"})
	if err != nil {
		t.Fatal(err)
	}
	// What happens to each attempt once it is seen running.
	fates := []func(){
		func() { server.Restart() },
		func() { server.Stop(); server.Restart() },
		func() { close(backend.release) },
	}
	var last *activev1.Ticket
	for update, err := range future.Updates(ctx) {
		if err != nil || last != nil && update.Ticket.GetRevision() <= last.GetRevision() {
			t.Fatalf("after %v came %v, %v", last, update.Ticket, err)
		}
		last = update.Ticket
		if n := last.GetAttemptCount() - 1; last.GetState() == activev1.State_STATE_RUNNING && fates[n] != nil {
			fates[n]()
			fates[n] = nil
		}
	}
	if receipt, err := future.Await(ctx); receipt.GetValue() != "paid" || last.GetAttemptCount() != 3 || last.GetFinishTime() == nil {
		t.Errorf("got %v, %v after %v", receipt, err, last)
	}
}

func TestARollingRestartFailsNoCall(t *testing.T) {
	t.Parallel()
	flags := []string{"--store", testenv.Postgres(t), "--no-backend", "--workers=8"}
	replicas := []*harness.Server{harness.Start(t, flags...), harness.Start(t, flags...)}
	c, ctx := patientClient(t, replicas[0].Addr, replicas[1].Addr)

	var lastID atomic.Int64
	var rolled atomic.Bool
	confirmed := make(chan struct{}, 1)
	callers, ctx := errgroup.WithContext(ctx)
	for range 4 {
		callers.Go(func() error {
			for !rolled.Load() {
				if err := orderAndFind(ctx, c, lastID.Add(1)); err != nil {
					return err
				}
				select {
				case confirmed <- struct{}{}:
				default:
				}
			}
			return nil
		})
	}
	awaitTraffic := func() {
		for range 20 {
			select {
			case <-confirmed:
			case <-ctx.Done():
				t.Fatal(callers.Wait())
			}
		}
	}
	for _, replica := range replicas {
		awaitTraffic()
		replica.Stop()
		awaitTraffic() // Through the other replica alone.
		replica.Restart()
	}
	awaitTraffic()
	rolled.Store(true)
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}
}

func orderAndFind(ctx context.Context, c *client.Client, id int64) error {
	if _, err := c.Order(ctx, &ordersv1.OrderRequest{OrderId: id, Account: "a"}); err != nil {
		return fmt.Errorf("order %d: %w", id, err)
	}
	lookup, err := c.Find(ctx, id)
	if err != nil {
		return fmt.Errorf("find %d: %w", id, err)
	}
	order, err := lookup.Await(ctx)
	if err == nil && order.GetStatus() != ordersv1.Status_STATUS_CONFIRMED {
		return fmt.Errorf("order %d is %v", id, order.GetStatus())
	}
	return err
}

func TestClientEventsResumeAcrossACrashAndAStop(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		server := harness.Start(t, "--store", store, "--no-backend", "--lease=5s")
		c, ctx := patientClient(t, server.Addr)
		// These are stored as cancelled, so no event has to wait for a crashed attempt.
		place := func(number string) {
			_, err := c.Order(ctx, &ordersv1.OrderRequest{OrderNumber: number, Account: "a", ExpireTime: &timestamppb.Timestamp{Seconds: 1}})
			noError(t, err)
		}
		next, stop := iter.Pull2(c.Events(ctx, client.FromOldest))
		defer stop()
		var cursors []string
		for i, trouble := range []func(){func() {}, func() { server.Restart() }, func() { server.Stop(); server.Restart() }} {
			var event *ordersv1.OrderEvent
			var reader errgroup.Group
			reader.Go(func() (err error) {
				event, err, _ = next()
				return err
			})
			trouble()
			number := fmt.Sprint("#", i)
			place(number)
			if err := reader.Wait(); err != nil || event.GetOrder().GetOrderNumber() != number {
				t.Fatalf("got %v, %v; want the event of order %s", event, err, number)
			}
			cursors = append(cursors, event.GetCursor())
		}
		for event, err := range c.Events(ctx, cursors[0]) {
			if err != nil || event.GetCursor() != cursors[1] {
				t.Errorf("after the first cursor came %v, %v; want the second event", event, err)
			}
			break
		}
		elsewhere, _ := patientClient(t, harness.Start(t).Addr)
		for _, err := range elsewhere.Events(ctx, cursors[2]) {
			if !errors.Is(err, client.ErrCursorUnknown) {
				t.Fatalf("on another store: got %v, want ErrCursorUnknown", err)
			}
		}
	})
}

func TestClientNeverActsOnReplacedContents(t *testing.T) {
	t.Parallel()
	c, ctx := patientClient(t, harness.Start(t, newMoodyBackend(t).flag, "--max-attempts=1").Addr)
	failedOrder := func(number string) *ordersv1.OrderDetails {
		_, err := c.Order(ctx, &ordersv1.OrderRequest{OrderNumber: number, Account: "unlucky"})
		noError(t, err)
		lookup, err := c.FindByNumber(ctx, number)
		noError(t, err)
		order, err := lookup.Await(ctx)
		noError(t, err)
		return order
	}
	stale, other := failedOrder("#1"), failedOrder("0002")

	var fresh *ordersv1.OrderDetails
	_, err := c.Amend(ctx, "#1", true, func(order *ordersv1.OrderRequest) {
		var err error
		fresh, err = c.Amend(ctx, "#1", true, func(order *ordersv1.OrderRequest) { order.Currency, order.OrderNumber = "EUR", "2" })
		noError(t, err)
		order.Currency = "USD"
	})
	if client.Reason(err) != "AMENDED" || fresh.GetTicketId() != stale.GetTicketId() {
		t.Errorf("the slower of two amendments got %v, and the faster left %v", err, fresh)
	}
	if _, err := c.Confirm(ctx, stale, "paid"); client.Reason(err) != "AMENDED" {
		t.Errorf("an answer to the old contents got %v", err)
	}
	if order, err := c.Confirm(ctx, fresh, "paid"); err != nil || order.GetReceipt() != "paid" || order.GetCurrency() != "EUR" {
		t.Errorf("an answer to the new contents got %v, %v", order, err)
	}
	if order, err := c.Reject(ctx, other, "no stock"); err != nil || order.GetStatus() != ordersv1.Status_STATUS_REJECTED || order.GetReason() != "no stock" {
		t.Errorf("a rejection got %v, %v", order, err)
	}
}

func TestClientAnswersOnlyTheWorkThatItGot(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, newMoodyBackend(t).flag, "--callback-timeout=1h")
	c, ctx := patientClient(t, server.Addr)
	awaitWork := func() *ordersv1.OrderDetails {
		stubsOf(t, server.Conn()).awaitWait("1", activev1.Wait_WAIT_CALLBACK)
		order, err := c.Orders.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: 1})
		noError(t, err)
		return order
	}
	noError(t, onlyError(c.Order(ctx, &ordersv1.OrderRequest{OrderId: 1, Account: "later"})))
	first := awaitWork()
	noError(t, onlyError(c.Reject(ctx, first, "no stock")))
	noError(t, onlyError(c.Tickets.RetryTicket(ctx, &activev1.RetryTicketRequest{Id: first.GetTicketId(), Force: true})))
	second := awaitWork()
	if _, err := c.Confirm(ctx, first, "paid"); client.Reason(err) != "OTHER_WORK" {
		t.Errorf("an answer to the earlier work got %v", err)
	}
	noError(t, onlyError(c.Reject(ctx, second, "no stock")))
}

func TestClientAmendCanEmptyAField(t *testing.T) {
	t.Parallel()
	c, ctx := patientClient(t, harness.Start(t, "--start-paused").Addr)
	_, err := c.Order(ctx, &ordersv1.OrderRequest{OrderId: 1, Account: "a", Currency: "EUR", Metadata: map[string]string{"gift": "yes"}})
	noError(t, err)
	order, err := c.Amend(ctx, "1", false, func(order *ordersv1.OrderRequest) { order.Metadata = nil })
	if err != nil || len(order.GetMetadata()) > 0 || order.GetCurrency() != "EUR" {
		t.Errorf("got %v, %v", order, err)
	}
}

func TestClientGivesEachOrderOfABatchItsOwnResult(t *testing.T) {
	t.Parallel()
	c, ctx := patientClient(t, harness.Start(t).Addr)
	results, err := c.OrderBatch(ctx, []*ordersv1.OrderRequest{
		{OrderId: 1, Account: "a"},
		{OrderId: 1, Account: "a", Currency: "EUR"},
		{OrderId: 2},
		{OrderId: 3, Account: strings.Repeat("x", 300<<10)},
		{OrderId: 4, Account: "Zo\xeb"},
		{OrderId: 1, Account: "a"},
	})
	var got []codes.Code
	for _, result := range results {
		got = append(got, status.Code(result.Err))
	}
	want := []codes.Code{codes.OK, codes.AlreadyExists, codes.InvalidArgument, codes.ResourceExhausted, codes.InvalidArgument, codes.OK}
	if err != nil || !slices.Equal(got, want) || client.Reason(results[1].Err) != "CONFLICTING_CALL" {
		t.Fatalf("got %v and %v, want %v", results, err, want)
	}
	if _, err := results[0].Future.Await(ctx); err != nil || results[5].Future.ID() != results[0].Future.ID() {
		t.Errorf("got %v, and the tickets %s and %s for one order", err, results[0].Future.ID(), results[5].Future.ID())
	}
}
