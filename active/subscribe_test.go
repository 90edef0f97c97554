package active

import (
	"context"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// nextDelivers is next, for a handler that should deliver an event such as "k:Cancelled".
func (r *rig) nextDelivers(want string) *handler {
	r.t.Helper()
	h := r.next()
	wantEqual(r.t, "event", describeEvent(h.event), want)
	return h
}

func (r *rig) deliveries() []string {
	r.t.Helper()
	return r.list(&listRequest{Method: subscriberMethod, PageSize: maxPageSize})
}

func TestADeliveryIsRetriedInOrderUntilItSucceedsOrIsCancelled(t *testing.T) {
	acrossReplicas(t, Config{MaxAttempts: 1}, func(t *testing.T, front, back *rig) {
		id := front.once(&jobsv1.Job{Key: "k", Owner: "ann", StartTime: in(time.Hour)})
		front.must(front.withdraw("k"))
		front.retry(id)
		front.must(front.withdraw("k"))

		first := back.nextDelivers("k:Cancelled")
		h := first
		for _, err := range []error{errPassing, errFinal, ErrDeferred} {
			ticket := back.end(h, err, retrying)
			wantEqual(t, "key and group", ticket.GetKey()+" "+ticket.GetGroup(), "k ann")
			front.retry(first.TicketID)
			h = back.nextIs(first.TicketID)
			wantEqual(t, "cursor", h.event.Cursor, first.event.Cursor)
			wantEqual(t, "time", h.event.Time, first.event.Time)
		}
		back.end(h, errPassing, retrying)

		// The stuck delivery holds up neither another object's, nor the calls of its own.
		front.expire("other")
		back.nextDelivers("other:Cancelled").succeed("")
		back.nextIs(front.run("k")).succeed("")

		tickets := &ticketService{Runtime: front.runtime}
		_, err := tickets.CancelTicket(Restrict(front.ctx), &activev1.CancelTicketRequest{Id: first.TicketID})
		wantError(t, err, codes.PermissionDenied, "ADMIN_ONLY")
		front.cancel(first.TicketID)
		reopened := back.nextDelivers("k:Queued")
		wantEqual(t, "the call as it stands", reopened.event.Call.State, Cancelled)
		reopened.succeed("")
		back.nextDelivers("k:Cancelled")
		wantEqual(t, "deliveries", len(front.deliveries()), 4)
	}, subscribed(nil))
}

func TestASubscriberTakesAQuarterOfTheWorkers(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		for workers, share := range map[int]int{2: 1, 11: 2} {
			r := start(t, Config{Store: store, Workers: workers}, subscribed(nil))
			for i := range 5 {
				r.expire(strconv.Itoa(workers*100 + i))
			}
			var held []*handler
			for range share {
				held = append(held, r.next())
			}
			r.eventually("every event has its call", func() bool { return r.describe().GetQueued() == int64(5-share) })
			r.awaitClaimPass()
			wantEqual(t, "busy workers", r.busyWorkers(), share)
			r.end(r.nextIs(r.run("k")), nil, succeeded)

			for range 5 - share {
				r.end(held[0], nil, succeeded)
				held = append(held[1:], r.next())
			}
			for _, h := range held {
				r.end(h, nil, succeeded)
			}
			r.stop()
			store = emptyLike(t, store)
		}
	})
}

func TestNoLimitStopsDeliveries(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, QueueLimit: 2}, subscribed(nil))
		r.setLimit(&activev1.Limit{Method: subscriberMethod, Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxUnfinished: 1})
		for i := range 5 {
			r.expire(strconv.Itoa(i))
			r.nextDelivers(strconv.Itoa(i) + ":Cancelled")
		}
	})
}

func TestASubscriberMissesNothingAfterItsFirstStart(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		config := Config{Store: store, Workers: 1}
		r := start(t, config)
		r.expire("before")
		r.stop()

		r = start(t, config, subscribed(nil), unhurried)
		r.expire("delivered")
		r.end(r.nextDelivers("delivered:Cancelled"), nil, succeeded)
		r.expire("interrupted")
		interrupted := r.nextDelivers("interrupted:Cancelled")
		r.stop()

		r = start(t, config)
		r.expire("without")
		r.awaitClaimPass()
		r.stop()

		config.Store = emptyLike(t, store)
		r.check(Copy(r.ctx, store, config.Store, nil))
		r = start(t, config, subscribed(nil))
		r.nextIs(interrupted.TicketID).succeed("")
		r.nextDelivers("without:Cancelled")
		wantEqual(t, "deliveries", len(r.deliveries()), 3)
	})
}

func TestNoEventIsLostWhileNobodyDeliversIt(t *testing.T) {
	onFakeTime(t, Config{EventRetention: 2 * time.Second}, func(t *testing.T, r *rig) {
		r.stop()
		r = start(t, r.config, inMemory)
		r.expire("old")
		pass(4 * time.Second)
		r.stop()

		r = start(t, r.config, inMemory, relaying)
		r.expire("new")
		pass(time.Second)
		wantEqual(t, "deliveries that are listed", len(r.deliveries()), 2)
		wantEqual(t, "they wait for", r.get(r.deliveries()[0]).GetWaitingFor(), activev1.Wait_WAIT_BACKEND)
		r.check(r.runtime.Unsubscribe(r.ctx, subscriberMethod))
		r.expire("unwanted")
		pass(time.Second)
		r.stop()

		r.config.Workers = 1
		r = start(t, r.config, inMemory, subscribed(nil))
		r.nextDelivers("old:Cancelled").succeed("")
		r.nextDelivers("new:Cancelled")
		pass(time.Second)
		wantEqual(t, "deliveries", len(r.deliveries()), 2)
	}, subscribed(nil))
}

func TestReplicasMakeOneDeliveryOfEachEvent(t *testing.T) {
	t.Parallel()
	const calls = 60
	delivered := make(chan Event, 2*calls)
	deliver := subscribed(func(_ context.Context, event Event) error {
		delivered <- event
		return nil
	})
	config := Config{Store: testenv.Postgres(t)}
	replicas := []*rig{start(t, config, deliver), start(t, config, deliver), start(t, config, deliver)}
	for i := range calls {
		replicas[i%3].expire(strconv.Itoa(i))
	}
	seen := map[string]bool{}
	for range calls {
		seen[describeEvent(receive(replicas[0], delivered, "a delivery"))] = true
	}
	wantEqual(t, "events delivered", len(seen), calls)
	wantEqual(t, "deliveries", len(replicas[0].deliveries()), calls)
}

func TestASubscriberNeedsAMethodName(t *testing.T) {
	t.Parallel()
	runtime, err := Open(t.Context(), Config{Store: sqliteFile(t), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.Close()
	wantRefusal(t, runtime.Subscribe(t.Context(), "mail", onceMethod, nil), `"mail"`, "/package.Service/Method")
}
