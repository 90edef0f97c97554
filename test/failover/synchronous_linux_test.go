//go:build integration

package failover

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// When a commit's wait for the standby is cancelled, PostgreSQL shows its change
// to everyone, although a failover will undo it. Each case runs many replicas, so
// they take turns.
func TestNoAnswerRestsOnACommitThatTheSynchronousStandbyLacks(t *testing.T) {
	t.Parallel()
	// orderd's driver cancels the wait when it times out, and the test steps in
	// only if that has not happened.
	t.Run("the commit times out", func(t *testing.T) { tryChangesWithoutStandby(t, pastTimeout) })
	// Here the commit even reports success, with a warning.
	t.Run("an operator cancels its wait", func(t *testing.T) { tryChangesWithoutStandby(t, 0) })
}

// change is something that happens to order 1, or to the pool.
type change struct {
	name    string
	flags   []string
	arrange func(*trial)
	// Either a client asks for the change, or the shop makes it by answering.
	ask func(context.Context, *trial, *replica) error
	// final is the state in which the change leaves the order for good, if any.
	final  activev1.State
	pauses bool
}

var changes = []change{
	{name: "Order", arrange: func(tr *trial) { tr.first.pause() }, ask: func(ctx context.Context, _ *trial, r *replica) error {
		return errorOf(r.Order(ctx, smallOrder(1)))
	}},
	{name: "CancelOrder", arrange: (*trial).queueOrder, final: cancelled, ask: func(ctx context.Context, _ *trial, r *replica) error {
		return errorOf(r.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 1}))
	}},
	{name: "CancelTicket of a queued order", arrange: (*trial).queueOrder, final: cancelled, ask: cancelTicket},
	// The cancel that the failover undoes may still stop the attempt, and the next one may succeed.
	{name: "CancelTicket of a running order", arrange: (*trial).runOrder, ask: cancelTicket},
	{name: "RetryTicket of a failed order", flags: oneAttempt, arrange: (*trial).failForGood, ask: retryTicket},
	{name: "RetryTicket of a retrying order", flags: longRetryPause, arrange: func(tr *trial) { tr.failOrder(retrying) }, ask: retryTicket},
	{name: "PausePool", pauses: true, arrange: func(*trial) {}, ask: func(ctx context.Context, _ *trial, r *replica) error {
		return errorOf(r.PausePool(ctx, nil))
	}},
	{name: "CompleteOrder", arrange: (*trial).failForGood, flags: oneAttempt, ask: func(ctx context.Context, _ *trial, r *replica) error {
		return errorOf(r.CompleteOrder(ctx, &ordersv1.CompleteOrderRequest{OrderId: 1, Answer: &ordersv1.CompleteOrderRequest_Receipt{}}))
	}},
	{name: "AmendOrder", arrange: (*trial).queueOrder, ask: func(ctx context.Context, _ *trial, r *replica) error {
		return errorOf(r.AmendOrder(ctx, &ordersv1.AmendOrderRequest{Order: &ordersv1.OrderRequest{Account: "hello", OrderId: 1, Currency: "EUR"}}))
	}},
	{name: "a result", arrange: (*trial).runOrder, final: succeeded},
}

var (
	longRetryPause = []string{"--retry-min=1h", "--retry-max=1h"}
	oneAttempt     = []string{"--max-attempts=1"}
)

func cancelTicket(ctx context.Context, tr *trial, r *replica) error {
	return errorOf(r.CancelTicket(ctx, &activev1.CancelTicketRequest{Id: tr.ticket}))
}

func retryTicket(ctx context.Context, tr *trial, r *replica) error {
	return errorOf(r.RetryTicket(ctx, &activev1.RetryTicketRequest{Id: tr.ticket}))
}

func errorOf[Reply any](_ Reply, err error) error { return err }

// tryChangesWithoutStandby cuts off a synchronous standby, and makes each change
// in a database of its own. Commits wait for the standby for no longer than
// cancelAfter. The standby never gets a change, so no answer may report one.
func tryChangesWithoutStandby(t *testing.T, cancelAfter time.Duration) {
	pair := testenv.NewPair(t, testenv.Synchronous)
	var trials []*trial
	for _, change := range changes {
		trials = append(trials, newTrial(t, pair, change))
	}

	pair.Cut()
	stopCancelling := cancelWaitsForStandby(t, pair.Primary.URL(), cancelAfter)
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, tr := range trials {
		tr.makeChange(&calls)
	}
	for _, tr := range trials {
		eventually(t, "the primary shows "+tr.name, func() bool { return tr.contents(pair.Primary) != tr.before })
		tr.askAgain(&calls)
	}
	calls.Wait()
	stopCancelling()
	for _, tr := range trials {
		if tr.contents(pair.Standby) != tr.before {
			t.Fatalf("%s reached the standby through the cut", tr.name)
		}
		tr.endWatches()
		tr.second.Kill() // all of them reconnecting at once would swamp a small machine
	}

	pair.FailOver()
	for _, tr := range trials {
		tr.finish()
	}
}

// cancelWaitsForStandby keeps cancelling the commits that have waited for some time.
func cancelWaitsForStandby(t *testing.T, primary string, after time.Duration) (stop func()) {
	db := openStore(t, primary)
	ctx, cancel := context.WithCancel(t.Context())
	var canceller sync.WaitGroup
	canceller.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pollEvery) {
			if _, err := db.Exec(`
				SELECT pg_cancel_backend(pid) FROM pg_stat_activity
				WHERE wait_event = 'SyncRep' AND query_start < now() - make_interval(secs => $1)`, after.Seconds()); err != nil {
				t.Error(err)
			}
		}
	})
	stop = func() { cancel(); canceller.Wait() }
	t.Cleanup(stop)
	return stop
}

// trial is one change, on two replicas that have a database to themselves.
type trial struct {
	change
	t                *testing.T
	database         string
	shop             *shop
	first, second    *replica
	ticket           string       // of order 1
	confirm          func(string) // lets the shop answer, if it holds the order
	before           string       // the database's contents without the change
	endWatches       func()
	cursor           string // the end of the feed without the change
	cursorsDuringCut chan string
}

func newTrial(t *testing.T, pair *testenv.Pair, change change) *trial {
	tr := &trial{change: change, t: t, database: pair.Database(), shop: newShop(t), cursorsDuringCut: make(chan string, 4)}
	// The cut stops renewals too. With a long lease, that is not why calls are refused.
	flags := append([]string{tr.shop.flag, "--lease=10m", "--heartbeat-timeout=10m"}, change.flags...)
	tr.first = start(t, tr.database, flags...)
	tr.arrange(tr)
	tr.second = start(t, tr.database, flags...)
	if tr.ticket != "" {
		// A call may read the order before it changes it. Unless the replica has already
		// learnt that the standby has the order, the cut would stop the call at that read.
		tr.first.order(1)
	}
	tr.before = tr.contents(pair.Primary)
	tr.cursor = insist(t, tr.second.ListOrderEvents, &ordersv1.ListOrderEventsRequest{Cursor: "now"}).GetNextCursor()

	watching, cancel := context.WithCancel(t.Context())
	var watchers sync.WaitGroup
	tr.endWatches = func() { cancel(); watchers.Wait() }
	t.Cleanup(tr.endWatches)
	if tr.final != 0 {
		for which, r := range tr.replicas() {
			end := r.watch(watching, tr.ticket)
			watchers.Go(func() {
				last, _ := end()
				tr.wantUnfinished("an open watch on "+which, last.GetFinishTime() != nil, nil)
			})
		}
	}
	return tr
}

func (tr *trial) replicas() map[string]*replica {
	return map[string]*replica{"the first replica": tr.first, "the second replica": tr.second}
}

func (tr *trial) placeOrder() {
	tr.first.place(smallOrder(1))
	tr.ticket = tr.first.order(1).GetTicketId()
}

func (tr *trial) queueOrder() {
	tr.first.pause()
	tr.placeOrder()
}

func (tr *trial) runOrder() {
	tr.confirm = tr.shop.hold(1)
	tr.placeOrder()
	tr.shop.await(1)
}

func (tr *trial) failOrder(state activev1.State) {
	tr.shop.failOnce(1)
	tr.placeOrder()
	tr.first.awaitState(state, 1)
	tr.first.pause()
}

func (tr *trial) failForGood() { tr.failOrder(failed) }

// contents returns a text that each of the changes alters.
func (tr *trial) contents(server *testenv.PostgresServer) string {
	return testenv.Query[string](tr.t, server.URLOf(tr.database), `
		SELECT concat_ws('/', paused, (SELECT sum(revision) FROM orderd_live), (SELECT sum(revision) FROM orderd_outcomes))
		FROM orderd_settings`)
}

func (tr *trial) makeChange(calls *sync.WaitGroup) {
	if tr.ask == nil {
		tr.confirm("shipped")
		return
	}
	calls.Go(func() { tr.wantUnanswered("the call", tr.ask(within(tr.t, patience), tr, tr.first)) })
}

// askAgain repeats the call on both replicas, and reads the order in every way.
func (tr *trial) askAgain(calls *sync.WaitGroup) {
	ctx := within(tr.t, pastTimeout)
	for which, r := range tr.replicas() {
		if tr.ask != nil {
			calls.Go(func() { tr.wantUnanswered("its repeat on "+which, tr.ask(ctx, tr, r)) })
		}
		if tr.pauses {
			calls.Go(func() {
				if pool, err := r.GetPool(ctx, nil); pool.GetPaused() {
					tr.t.Errorf("%s: GetPool on %s reports a pause that the standby lacks", tr.name, which)
				} else if err != nil {
					tr.wantUnanswered("GetPool on "+which, err)
				}
			})
		}
		if tr.final == 0 {
			continue
		}
		for _, cursor := range []string{tr.cursor, "now"} {
			calls.Go(func() {
				page, err := r.ListOrderEvents(ctx, &ordersv1.ListOrderEventsRequest{Cursor: cursor, Wait: durationpb.New(time.Minute)})
				if tr.wantUnfinished("ListOrderEvents on "+which, len(page.GetEvents()) > 0, err); err == nil {
					tr.cursorsDuringCut <- page.GetNextCursor()
				}
			})
		}
		calls.Go(func() {
			page, err := r.ListOrders(ctx, nil)
			orders := page.GetOrders()
			tr.wantUnfinished("ListOrders on "+which, len(orders) > 0 && orders[0].GetFinishTime() != nil, err)
		})
		calls.Go(func() {
			page, err := r.ListTickets(ctx, nil)
			tickets := page.GetTickets()
			tr.wantUnfinished("ListTickets on "+which, len(tickets) > 0 && tickets[0].GetFinishTime() != nil, err)
		})
		calls.Go(func() {
			order, err := r.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: 1})
			tr.wantUnfinished("GetOrder on "+which, order.GetFinishTime() != nil, err)
		})
		for _, wait := range []time.Duration{0, time.Minute} {
			calls.Go(func() {
				ticket, err := r.GetTicket(ctx, &activev1.GetTicketRequest{Id: tr.ticket, Wait: durationpb.New(wait)})
				tr.wantUnfinished(fmt.Sprintf("GetTicket with a wait of %v on %s", wait, which), ticket.GetFinishTime() != nil, err)
			})
		}
		calls.Go(func() {
			var ticket *activev1.Ticket
			stream, err := r.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: tr.ticket})
			for err == nil && ticket.GetFinishTime() == nil {
				ticket, err = stream.Recv()
			}
			tr.wantUnfinished("a new watch on "+which, ticket.GetFinishTime() != nil, err)
		})
	}
}

func (tr *trial) wantUnanswered(call string, err error) {
	if !unanswered(err) {
		tr.t.Errorf("%s: %s got %v, want UNAVAILABLE or a missed deadline", tr.name, call, status.Convert(err))
	}
}

func (tr *trial) wantUnfinished(read string, finished bool, err error) {
	if finished {
		tr.t.Errorf("%s: %s reports a final state that the standby lacks", tr.name, read)
	} else if err != nil {
		tr.wantUnanswered(read, err)
	}
}

// finish checks that the change can be made once the standby has taken over.
func (tr *trial) finish() {
	if tr.ask != nil {
		eventually(tr.t, tr.name+" is answered after the failover", func() bool {
			// A retry is refused if one that was given up on has been stored after all.
			code := status.Code(tr.ask(within(tr.t, patience), tr, tr.first))
			return code == codes.OK || code == codes.FailedPrecondition
		})
	}
	if tr.final == 0 {
		return
	}
	tr.first.awaitState(tr.final, 1)
	tr.wantOneEventAfter(tr.cursor)
	for len(tr.cursorsDuringCut) > 0 {
		tr.wantOneEventAfter(<-tr.cursorsDuringCut)
	}
}

func (tr *trial) wantOneEventAfter(cursor string) {
	page := insist(tr.t, tr.first.ListOrderEvents, &ordersv1.ListOrderEventsRequest{Cursor: cursor, Wait: durationpb.New(patience / 2)})
	if len(page.GetEvents()) != 1 {
		tr.t.Errorf("%s: after the failover, cursor %s is followed by %v, want one event", tr.name, cursor, page.GetEvents())
	}
}
