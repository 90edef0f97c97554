package test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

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
