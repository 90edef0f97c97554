//go:build integration

package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/cluster/history"
	"github.com/orderd/orderd/test/internal/harness"
)

var (
	seed       = flag.Uint64("seed", 1, "decides the faults, and what the customers and the backend do")
	faultCount = flag.Int("faults", 0, "how many faults to inject; by default, each once")
	only       = flag.String("only", "", "inject only the faults whose names contain this")
	orderCount = flag.Int64("orders", 2000, "the least number of orders; more are sent while faults remain")
	stepFaults = flag.Int("step-faults", 0, "how many more faults to inject once orders have steps; by default, the two hardest")
	stepOrders = flag.Int64("step-orders", 500, "the least number of orders with steps")
	orderRate  = flag.Int("rate", 200, "the most orders that are sent in a second")
	workers    = flag.Int("workers", 64, "how many workers each replica has")
)

// TestFaults checks the promises against the history of a cluster that is
// harmed again and again under load.
func TestFaults(t *testing.T) {
	deck := faultsNamed(*only)
	if len(deck) == 0 {
		t.Fatalf("no fault's name contains %q", *only)
	}
	s := newStack(t)
	witness := s.upWithWitness()
	l := &load{client: s.connect(slices.Collect(maps.Values(s.grpc))...), seed: *seed, rate: *orderRate, visit: customer.visitWithoutSteps}
	feed := s.harm(l, schedule(deck, *seed, cmp.Or(*faultCount, len(deck))), *orderCount)
	h := l.history
	h.Feed, h.Stored, h.Orders, h.Audit = feed, tickets(t, l.client), orders(t, l.client, nil), auditTrail(t, l.client)
	testimony(t, witness+"/deliveries", &h.Deliveries)
	violations := h.Check()
	t.Logf("seed %d: %d tickets, %d sightings, %d deliveries, %d events, %d violations",
		*seed, len(h.Stored), len(h.Sightings), len(h.Deliveries), len(h.Feed), len(violations))
	for _, violation := range violations[:min(len(violations), 20)] {
		t.Error(violation)
	}
	checkFaultsStruck(t, h.Stored)
	checkChangesWereMade(t, h)

	if *only == "" && *stepFaults == 0 { // A short run has time for few more, so it takes the hardest.
		deck = slices.Concat(faultsNamed("kill both"), faultsNamed("kill the primary"))
	}
	s.checkSteps(l, schedule(deck, *seed, cmp.Or(*stepFaults, 2)), witness)
}

// harm deals the blows under load, until the load has begun so many orders. It returns the events of that time, once the stack is at rest.
func (s *stack) harm(l *load, blows []blow, orders int64) []*ordersv1.OrderEvent {
	t := s.t
	ctx, stopLoad := context.WithCancel(t.Context())
	defer stopLoad()
	finishFeed := l.followFeed(ctx)
	var calm atomic.Bool
	loaded := make(chan error, 1)
	s.loaded = loaded
	go func() { loaded <- l.run(ctx, func() bool { return calm.Load() && l.begun.Load() >= orders }) }()

	start := time.Now()
	for i, blow := range blows {
		s.awaitWork()
		t.Logf("%4.0f s, %6d orders: fault %d, %v", time.Since(start).Seconds(), l.begun.Load(), i+1, blow)
		blow.inject(s, blow.replica, func() { time.Sleep(blow.hold) })
	}
	s.awaitWork()
	calm.Store(true)
	if err := <-loaded; err != nil {
		t.Fatal("a call failed: ", err)
	}
	s.awaitRest(l.client)
	t.Logf("%4.0f s, %6d orders: at rest, and no call failed", time.Since(start).Seconds(), l.begun.Load())

	feed, err := finishFeed()
	if err != nil || len(feed) == 0 {
		t.Fatalf("read %d events from the feed: %v", len(feed), err)
	}
	return feed
}

// upWithWitness starts the stack, and returns the address of its backend.
func (s *stack) upWithWitness() string {
	binary := filepath.Join(s.t.TempDir(), "witness")
	s.run("env", "GOOS=linux", "CGO_ENABLED=0", "go", "build", "-o", binary, "./test/cluster/witness")
	s.run("chmod", "a+rx", binary)
	s.overlay("test/cluster/faults.yml")
	s.set("SOURCE", harness.Source(s.t))
	s.set("WITNESS", binary)
	s.set("SEED", fmt.Sprint(*seed))
	s.set("ORDERD_ADMIN_TOKEN", adminToken)
	s.set("ORDERD_LEASE", lease.String())
	s.set("ORDERD_WORKERS", fmt.Sprint(*workers))
	s.set("ORDERD_HEARTBEAT_TIMEOUT", "2500ms")
	s.set("ORDERD_RETRY_MIN", "100ms")
	s.set("ORDERD_RETRY_MAX", "1s")
	s.set("ORDERD_LOG_LEVEL", "warn")
	address := s.publish("WITNESS_PORT")
	s.up("--build")
	s.primary, s.standby = "postgres", "postgres-2"
	s.startReplication()
	return address
}

func (s *stack) connect(servers ...string) *client.Client {
	c, err := client.New(client.Config{Servers: servers, Token: adminToken, Patience: harness.Patience})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { c.Close() })
	return c
}

// awaitWork waits until each replica has finished a call afresh, which shows
// that it has recovered from the last fault and has work to lose in the next.
func (s *stack) awaitWork() {
	s.t.Helper()
	for _, replica := range replicas {
		c := s.connect(s.grpc[replica])
		before := s.pool(c).Succeeded
		s.await(replica+" to finish a call", func() bool {
			if len(s.loaded) > 0 {
				s.t.Fatal("a call failed: ", <-s.loaded)
			}
			return s.pool(c).Succeeded > before
		})
		c.Close()
	}
}

// awaitRest waits for an empty queue, and for every worker to be idle.
func (s *stack) awaitRest(c *client.Client) {
	s.t.Helper()
	s.await("the queue to empty", func() bool {
		pool := s.pool(c)
		return pool.Queued+pool.Running+pool.Retrying == 0
	})
	for _, replica := range replicas {
		c := s.connect(s.grpc[replica])
		s.await("a full and idle pool on "+replica, func() bool {
			pool := s.pool(c)
			busy := slices.ContainsFunc(pool.Workers, func(w *activev1.Worker) bool { return w.TicketId != "" })
			return len(pool.Workers) == *workers && !busy && pool.Abandoned == 0
		})
	}
}

func (s *stack) pool(c *client.Client) *activev1.Pool {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	pool, err := c.Pool.GetPool(ctx, &activev1.GetPoolRequest{})
	if err != nil {
		s.t.Fatal(err)
	}
	return pool
}

// testimony reads one of the witness's records.
func testimony[Record any](t *testing.T, address string, into *Record) {
	response, err := http.Get("http://" + address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(into); err != nil {
		t.Fatal(err)
	}
}

func tickets(t *testing.T, c *client.Client) (all []*activev1.Ticket) {
	for request := (&activev1.ListTicketsRequest{PageSize: 1000}); ; {
		page, err := c.Tickets.ListTickets(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, page.Tickets...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return all
		}
	}
}

func orders(t *testing.T, c *client.Client, since *timestamppb.Timestamp) (all []*ordersv1.OrderDetails) {
	for request := (&ordersv1.ListOrdersRequest{Since: since, PageSize: 1000}); ; {
		page, err := c.Orders.ListOrders(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, page.Orders...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return all
		}
	}
}

func auditTrail(t *testing.T, c *client.Client) (all []*activev1.AuditEntry) {
	for request := (&activev1.ListAuditEntriesRequest{PageSize: 1000}); ; {
		page, err := c.Audit.ListAuditEntries(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, page.Entries...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return all
		}
	}
}

// checkFaultsStruck fails a run so gentle that its clean history proves nothing.
func checkFaultsStruck(t *testing.T, stored []*activev1.Ticket) {
	outcomes := map[string]int{}
	for _, ticket := range stored {
		for _, attempt := range ticket.Attempts {
			outcomes[attempt.Outcome.String()]++
		}
	}
	t.Log("attempts:", outcomes)
	for _, outcome := range []string{"OUTCOME_LOST", "OUTCOME_STALLED", "OUTCOME_ERROR"} {
		if outcomes[outcome] == 0 {
			t.Errorf("no attempt ended in %s", outcome)
		}
	}
}

// checkChangesWereMade fails a run that gave the rules for changes to an order nothing to judge.
func checkChangesWereMade(t *testing.T, h history.History) {
	for change, acknowledged := range map[string]int{
		"CancelOrder": count(h.Calls, func(call history.Call) bool { return call.Withdrawn }),
		"CancelTicket": count(h.CancelAnswers, func(answer *activev1.Ticket) bool {
			return answer.CancelRequested || answer.State == activev1.State_STATE_CANCELLED
		}),
		"RetryTicket":        count(h.Retries, func(retry history.Retry) bool { return retry.Answer != nil }),
		"CompleteOrder":      count(h.Contests, func(c history.Contest) bool { return c.Complete != nil && c.Complete.Answer != nil }),
		"forced CancelOrder": count(h.Contests, func(c history.Contest) bool { return c.Cancel != nil && c.Cancel.Answer != nil }),
		"AmendOrder":         count(h.Contests, func(c history.Contest) bool { return c.Amend != nil && c.Amend.Answer != nil }),
		"EraseOrder":         len(h.Erased),
		"expiry": count(h.Stored, func(ticket *activev1.Ticket) bool {
			return ticket.Method == history.Order && codes.Code(ticket.Failure.GetCode()) == codes.DeadlineExceeded
		}),
	} {
		t.Logf("%s changed %d calls", change, acknowledged)
		if acknowledged == 0 {
			t.Errorf("no %s came in time", change)
		}
	}
}

func count[T any](all []T, counts func(T) bool) (n int) {
	for _, one := range all {
		if counts(one) {
			n++
		}
	}
	return n
}
