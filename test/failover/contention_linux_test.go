//go:build integration

package failover

import (
	"cmp"
	"sync"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

func TestConcurrentRetriesOfOneTicketCostAtMostOneCommitEach(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { retryAtOnce(t, newSQLitePath(t), 1) })
	t.Run("postgres", func(t *testing.T) { retryAtOnce(t, testenv.Postgres(t), 1) })
	t.Run("two replicas", func(t *testing.T) { retryAtOnce(t, testenv.Postgres(t), 2) })
}

func retryAtOnce(t *testing.T, store string, replicaCount int) {
	const calls = 200
	shop := newShop(t)
	replicas := make([]*replica, replicaCount)
	for i := range replicas {
		replicas[i] = start(t, store, append([]string{shop.flag}, longRetryPause...)...)
	}
	first := replicas[0]
	shop.failOnce(1)
	first.place(smallOrder(1))
	first.awaitState(retrying, 1)
	first.pause() // so that the ticket stays one that can be retried
	request := &activev1.RetryTicketRequest{Id: first.order(1).GetTicketId()}

	before := total(replicas, "orderd_commit_size")
	ctx := within(t, patience)
	var callers sync.WaitGroup
	errs := make([]error, calls)
	for i := range calls {
		callers.Go(func() { _, errs[i] = replicas[i%replicaCount].RetryTicket(ctx, request) })
	}
	callers.Wait()
	if commits := total(replicas, "orderd_commit_size") - before; commits < 1 || commits > calls {
		t.Errorf("%d calls took %v commits, want from 1 to %[1]d", calls, commits)
	}
	noError(t, cmp.Or(errs...))
	first.resume()
	first.awaitState(succeeded, 1)
}
