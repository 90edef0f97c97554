package history

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// A contestedRun is goodRun, its feed, and three orders that requests raced for.
type contestedRun struct {
	*run
	settled, refunded, late *activev1.Ticket
}

// In goodContests, order 6 is amended after its first attempt, expires after its
// second, and is then confirmed by a callback, which a forced cancel comes too late
// for. Order 7 is cancelled while it runs. Order 8 expires before it could start.
func goodContests() contestedRun {
	r := contestedRun{
		run:      goodRun(),
		settled:  ticket("settled", Order, "6", succeeded, attempt("a", 10, refused), attempt("b", 20, lost)),
		refunded: ticket("refunded", Order, "7", cancelled, attempt("a", 10, stopped)),
		late:     ticket("late", Order, "8", cancelled),
	}
	r.agreeFeed()
	r.announce(r.settled, gaveUp, confirmed)
	r.announce(r.refunded, calledOff)
	r.announce(r.late, calledOff)
	r.Stored = append(r.Stored, r.settled, r.refunded, r.late)
	r.settled.Result, r.settled.FinishTime = pack(wrapperspb.String(Callback)), stamp(40)
	r.late.Failure, r.late.FinishTime = &activev1.Failure{Code: int32(codes.DeadlineExceeded)}, stamp(31)
	r.Orders = []*ordersv1.OrderDetails{
		{TicketId: "settled", StartTime: stamp(10), ExpireTime: stamp(30), AmendCount: 1, Items: []*ordersv1.Item{{Quantity: AmendedQuantity}}},
		{TicketId: "late", ExpireTime: stamp(30)},
	}
	r.Deliveries = append(r.Deliveries,
		Delivery{6, "settled", "a", at(11), at(12), 503, 1, Quantity}, Delivery{7, "settled", "b", at(21), at(22), 202, 2, AmendedQuantity})
	r.Contests = []Contest{
		{Ticket: "settled", Complete: told(confirmed, 2), Cancel: &Request{}, Amend: told(accepted, 1)},
		{Ticket: "refunded", Complete: &Request{}, Cancel: told(processing, 1), Amend: &Request{}},
		{Ticket: "late"},
	}
	return r
}

func stamp(second int64) *timestamppb.Timestamp { return timestamppb.New(at(second)) }

func told(status ordersv1.Status, attempts int32) *Request {
	return &Request{&ordersv1.OrderDetails{Status: status, AttemptCount: attempts}}
}

// retell replaces the events of an order.
func (r contestedRun) retell(t *activev1.Ticket, statuses ...ordersv1.Status) {
	r.Feed = slices.DeleteFunc(r.Feed, func(event *ordersv1.OrderEvent) bool { return event.Order.TicketId == t.Id })
	r.announce(t, statuses...)
}

func TestCheckAcceptsRightContests(t *testing.T) {
	for name, vary := range map[string]func(contestedRun){
		"as they are":                      func(contestedRun) {},
		"nobody read the feed":             func(r contestedRun) { r.Feed = nil },
		"the callback beat the expiry":     func(r contestedRun) { r.retell(r.settled, confirmed) },
		"a receipt overtook a cancel":      func(r contestedRun) { r.Contests[0].Cancel = told(processing, 2) },
		"a rejection came during a cancel": func(r contestedRun) { r.Contests[1].Complete = told(calledOff, 1) },
		"a repeated retry reopened it twice": func(r contestedRun) {
			r.Retries[0].Repeated = true
			r.retell(r.reopened, calledOff, accepted, rejected, accepted, confirmed)
		},
	} {
		r := goodContests()
		vary(r)
		if violations := r.Check(); len(violations) > 0 {
			t.Errorf("%s: %v", name, violations)
		}
	}
}

func TestCheckFindsWhatIsWrongWithContestsAndTheFeed(t *testing.T) {
	for _, test := range []struct {
		name  string
		want  Rule
		spoil func(contestedRun)
	}{
		{"a callback was overturned", AnswerHolds, func(r contestedRun) { r.Contests[1].Complete = told(confirmed, 1) }},
		{"a callback's receipt was replaced", AnswerHolds, func(r contestedRun) { r.Contests[2] = Contest{Ticket: "order", Complete: told(confirmed, 2)} }},
		{"a callback came from nobody", BackendDecides, func(r contestedRun) {
			r.Contests[0].Complete, r.settled.Attempts[1].Outcome = nil, won
			r.retell(r.settled, confirmed)
		}},
		{"a forced cancel came from nobody", BackendDecides, func(r contestedRun) { r.Contests[1].Cancel = nil }},

		{"a refunded order shipped", CancelHolds, func(r contestedRun) { r.Contests[0].Cancel = told(calledOff, 2) }},
		{"an attempt started after a forced cancel", CancelHolds, func(r contestedRun) { r.Contests[1].Cancel = told(calledOff, 0) }},
		{"a forced cancel was refused for no reason", CancelHolds, func(r contestedRun) { r.Contests[1].Cancel = &Request{} }},

		{"an amendment was lost", AmendmentHolds, func(r contestedRun) { r.Orders[0].Items[0].Quantity = Quantity }},
		{"an amendment was counted twice", AmendmentHolds, func(r contestedRun) { r.Orders[0].AmendCount = 2 }},
		{"the old contents were sent after an amendment", AmendmentHolds, func(r contestedRun) { r.Deliveries[7].Quantity = Quantity }},

		{"an attempt started early", InWindow, func(r contestedRun) { r.Orders[0].StartTime = stamp(11) }},
		{"an attempt started late", InWindow, func(r contestedRun) { r.Orders[0].ExpireTime = stamp(19) }},
		{"an order expired early", InWindow, func(r contestedRun) { r.late.FinishTime = stamp(29) }},
		{"an order without an expiry time expired", InWindow, func(r contestedRun) { r.Orders[1].ExpireTime = nil }},
		{"an order that may have shipped expired as cancelled", InWindow, func(r contestedRun) { r.late.AttemptCount = 1 }},

		{"an event is missing", FeedIsHistory, func(r contestedRun) { r.retell(r.order) }},
		{"an event came twice", FeedIsHistory, func(r contestedRun) { r.announce(r.order, confirmed) }},
		{"an event has the wrong status", FeedIsHistory, func(r contestedRun) { r.retell(r.rejected, gaveUp) }},
		{"a failover undid an event that was read", FeedIsHistory, func(r contestedRun) { r.retell(r.settled, calledOff, confirmed) }},
		{"an order failed though it had no expiry time", FeedIsHistory, func(r contestedRun) { r.retell(r.refunded, gaveUp, calledOff) }},
		{"a reopening is missing", FeedIsHistory, func(r contestedRun) { r.retell(r.reopened, calledOff, confirmed) }},
		{"one retry reopened an order twice", FeedIsHistory, func(r contestedRun) {
			r.retell(r.reopened, calledOff, accepted, rejected, accepted, confirmed)
		}},
		{"an order's events changed places", FeedIsHistory, func(r contestedRun) { r.retell(r.reopened, confirmed, accepted, calledOff) }},
		{"a lookup has an event", FeedIsHistory, func(r contestedRun) { r.announce(r.first, confirmed) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := goodContests()
			test.spoil(r)
			if got := r.Check(); len(got) != 1 || got[0].Rule != test.want {
				t.Errorf("got %v, want one violation of %q", got, test.want)
			}
		})
	}
}
