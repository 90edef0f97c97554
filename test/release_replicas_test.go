package test

import (
	"net/http"
	"testing"

	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// soloWorker is a replica with one worker and a backend of its own, so that a
// test decides which replica is free and sees which one runs a call.
type soloWorker struct {
	stubs
	server  *harness.Server
	backend heldWebhook
}

func startSoloWorker(t *testing.T, start starter, store string) soloWorker {
	backend := newHeldWebhook(t)
	// Pauses are so long that a call runs again only when the test retries it.
	server := start(t, "--store", store, "--fulfill-url", backend.url, "--workers=1", "--lease=5s",
		"--heartbeat-timeout=10m", "--timeout=10m", "--retry-min=1h", "--retry-max=1h")
	return soloWorker{stubsOf(t, server.Conn()), server, backend}
}

// nextRequest waits for the replica to send an order to its backend.
func (w soloWorker) nextRequest(ticket string) heldRequest {
	w.t.Helper()
	request := w.backend.next(w.t)
	if got := request.Get("webhook-id"); got != ticket {
		w.t.Fatalf("the backend got ticket %s, want %s", got, ticket)
	}
	return request
}

func (w soloWorker) lookUp(order int64) (ticket string) {
	w.t.Helper()
	lookup, err := w.FindOrderDetails(w.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: order})
	noError(w.t, err)
	return lookup.GetId()
}

func (w soloWorker) retry(ticket string) {
	w.t.Helper()
	_, err := w.RetryTicket(w.ctx, &activev1.RetryTicketRequest{Id: ticket, Force: true})
	noError(w.t, err)
}

// watchUntil watches a ticket until it is in the given state.
func (w soloWorker) watchUntil(id string, state activev1.State) {
	w.t.Helper()
	stream, err := w.WatchTicket(w.ctx, &activev1.WatchTicketRequest{Id: id})
	for ticket := new(activev1.Ticket); err == nil && ticket.GetState() != state; {
		ticket, err = stream.Recv()
	}
	if err != nil {
		w.t.Fatalf("ticket %s did not become %s: %v", id, state, err)
	}
}

// wantFound checks that a lookup succeeds and finds its order with this status.
func (w soloWorker) wantFound(lookup string, want ordersv1.Status) {
	w.t.Helper()
	var order ordersv1.OrderDetails
	noError(w.t, w.awaitSuccess(lookup).GetResult().UnmarshalTo(&order))
	if order.GetStatus() != want {
		w.t.Errorf("the lookup found %v, want %s", &order, want)
	}
}

func TestTheReleaseRunsBesideThisBuild(t *testing.T) {
	t.Parallel()
	for name, releaseRuns := range map[string]bool{"the release runs the calls": true, "this build runs the calls": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The release comes first, as in a rolling deploy.
			store := testenv.Postgres(t)
			front, runner := startSoloWorker(t, harness.StartReleased, store), startSoloWorker(t, harness.Start, store)
			if releaseRuns {
				front, runner = runner, front
			}
			// Each worker takes one of these. The front's stays busy, which leaves every other call to the runner.
			front.order(100)
			runner.order(101)
			blocker := front.backend.next(t)
			runner.backend.next(t).confirm()

			shareALine(front, runner, 1)
			cancelAndRetryARunningOrder(front, runner, 2)
			cancelAndRetryAWaitingOrder(front, runner, 3)

			orphan, lookup := runner.order(4), runner.lookUp(4)
			runner.nextRequest(orphan)
			runner.server.Kill()
			blocker.confirm()
			front.watchUntil(orphan, activev1.State_STATE_RETRYING)
			front.retry(orphan)
			front.nextRequest(orphan).confirm()
			front.wantFound(lookup, ordersv1.Status_STATUS_CONFIRMED)

			runner.server.Restart()
			if got := runner.awaitSuccess(orphan).GetAttempts(); len(got) != 2 || got[0].GetOutcome() != activev1.Outcome_OUTCOME_LOST {
				t.Errorf("the attempts of the order that was taken over: %v", got)
			}
		})
	}
}

// shareALine queues calls on one order through both replicas in turn.
func shareALine(front, runner soloWorker, id int64) {
	t := front.t
	line := []string{front.order(id), runner.lookUp(id), front.lookUp(id), runner.lookUp(id)}
	if repeat := runner.order(id); repeat != line[0] {
		t.Errorf("the other replica gave the same order ticket %s, want %s", repeat, line[0])
	}
	runner.nextRequest(line[0]).answer(http.StatusServiceUnavailable)
	front.watchUntil(line[0], activev1.State_STATE_RETRYING)
	front.retry(line[0])
	watch := front.watch(line[0])
	runner.nextRequest(line[0]).confirm()
	ahead, _ := endOf(watch)
	if ahead.GetState() != activev1.State_STATE_SUCCEEDED {
		t.Fatalf("the watch ended on %v", ahead)
	}
	for _, id := range line[1:] {
		front.wantFound(id, ordersv1.Status_STATUS_CONFIRMED)
		lookup := front.awaitSuccess(id)
		if lookup.GetAttempts()[0].GetStartTime().AsTime().Before(ahead.GetFinishTime().AsTime()) {
			t.Errorf("%v\nstarted before the call ahead had finished:\n%v", lookup, ahead)
		}
		ahead = lookup
	}
}

func cancelAndRetryARunningOrder(front, runner soloWorker, id int64) {
	ticket, lookup := runner.order(id), front.lookUp(id)
	runner.nextRequest(ticket)
	_, err := front.CancelTicket(front.ctx, &activev1.CancelTicketRequest{Id: ticket})
	noError(front.t, err)
	front.wantFound(lookup, ordersv1.Status_STATUS_CANCELLED)

	front.retry(ticket)
	runner.nextRequest(ticket).confirm()
	front.awaitSuccess(ticket)
}

func cancelAndRetryAWaitingOrder(front, runner soloWorker, id int64) {
	runner.pause()
	ticket, lookup := runner.order(id), runner.lookUp(id)
	_, err := front.CancelOrder(front.ctx, &ordersv1.CancelOrderRequest{OrderId: id})
	noError(front.t, err)
	front.resume()
	runner.wantFound(lookup, ordersv1.Status_STATUS_CANCELLED)

	runner.retry(ticket)
	runner.nextRequest(ticket).confirm()
	front.awaitSuccess(ticket)
}

func TestTheReleaseStartsAgainAfterThisBuild(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		old := startSoloWorker(t, harness.StartReleased, store)
		first := old.order(1)
		old.nextRequest(first).confirm()
		before := old.awaitSuccess(first)
		old.server.Stop()

		current := startSoloWorker(t, harness.Start, store)
		finished := current.order(2)
		current.nextRequest(finished).confirm()
		current.awaitSuccess(finished)
		current.pause()
		waiting, lookup := current.order(3), current.lookUp(3)
		current.server.Stop()

		old.server.Restart()
		old.resume()
		old.nextRequest(waiting).confirm()
		old.wantFound(lookup, ordersv1.Status_STATUS_CONFIRMED)
		old.wantConfirmed(map[int64]string{1: first, 2: finished, 3: waiting})
		if after := old.awaitSuccess(first); !proto.Equal(after, before) {
			t.Errorf("the release's own ticket is now\n%v, and was\n%v", after, before)
		}
	})
}
