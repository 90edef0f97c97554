package history

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	running   = activev1.State_STATE_RUNNING
	succeeded = activev1.State_STATE_SUCCEEDED
	failed    = activev1.State_STATE_FAILED
	cancelled = activev1.State_STATE_CANCELLED

	won     = activev1.Outcome_OUTCOME_SUCCEEDED
	lost    = activev1.Outcome_OUTCOME_LOST
	refused = activev1.Outcome_OUTCOME_ERROR
	stopped = activev1.Outcome_OUTCOME_CANCELLED
)

// A run is a history with names for its parts, for a test to spoil.
type run struct {
	History
	order, first, second, rejected, withdrawn, unlucky, reopened *activev1.Ticket
}

// goodRun is hard on the checker but right. Replica a freezes in order 1, which
// b takes over, and two lookups follow. Order 2 is rejected, and a lookup of it
// runs out of attempts. Order 3 is cancelled in line. Order 5 is cancelled while it
// runs, and then retried and confirmed.
func goodRun() *run {
	r := &run{
		order:     ticket("order", Order, "1", succeeded, attempt("a", 10, lost), attempt("b", 20, won)),
		first:     ticket("first", Lookup, "1", succeeded, attempt("b", 30, won)),
		second:    ticket("second", Lookup, "1", succeeded, attempt("a", 40, won)),
		rejected:  ticket("rejected", Order, "2", failed, attempt("a", 10, refused)),
		unlucky:   ticket("unlucky", Lookup, "2", failed, attempt("a", 20, lost), attempt("b", 30, lost), attempt("a", 40, lost)),
		withdrawn: ticket("withdrawn", Order, "3", cancelled),
		reopened:  ticket("reopened", Order, "5", succeeded, attempt("a", 10, stopped), attempt("b", 20, won)),
	}
	r.reopened.Result = pack(wrapperspb.String("delivery 5"))
	r.order.Result = pack(wrapperspb.String("delivery 1"))
	r.first.Result = found("delivery 1", "delivery 2")
	r.second.Result = found("delivery 1", "delivery 3")
	r.rejected.Failure = &activev1.Failure{Code: int32(codes.FailedPrecondition), Message: "delivery 4"}
	r.unlucky.Failure = &activev1.Failure{Code: int32(codes.Unavailable)}
	r.Stored = []*activev1.Ticket{r.order, r.first, r.second, r.rejected, r.unlucky, r.withdrawn, r.reopened}
	for _, t := range []*activev1.Ticket{r.order, r.first, r.second, r.order, r.rejected, r.unlucky, r.withdrawn, r.reopened} {
		r.Calls = append(r.Calls, Call{Method: t.Method, Key: t.Key, Ticket: t.Id, Cancelled: t == r.withdrawn || t == r.reopened})
	}
	r.Deliveries = []Delivery{
		{0, "order", "a", at(35), at(36), 200, 1, Quantity}, // Sent as a thawed, long after b had finished.
		{1, "order", "b", at(21), at(22), 200, 2, Quantity},
		{2, "first", "b", at(31), at(32), 200, 2, Quantity},
		{3, "second", "a", at(41), at(42), 200, 2, Quantity},
		{4, "rejected", "a", at(11), at(12), 422, 1, Quantity},
		{5, "reopened", "b", at(21), at(22), 200, 2, Quantity},
	}
	ended := ticket("reopened", Order, "5", cancelled, attempt("a", 10, stopped))
	ended.Revision = 4
	r.Retries = []Retry{{ended, &activev1.Ticket{Id: "reopened", Revision: 5, AttemptCount: 1}, false}}
	r.Sightings = []*activev1.Ticket{
		{Id: "order", State: running, Revision: 2, AttemptCount: 1},
		proto.CloneOf(r.order),
		{Id: "reopened", State: running, Revision: 3, AttemptCount: 1, CancelRequested: true},
		ended,
		proto.CloneOf(r.reopened),
	}
	r.CancelAnswers = []*activev1.Ticket{r.Sightings[2]}
	return r
}

// agreeFeed makes the feed say what the store does, so that a history which is
// spoiled in another way breaks only one rule.
func (r *run) agreeFeed() {
	for _, t := range r.Stored {
		if t.Method != Order || t.Id == "duplicate" {
			continue
		}
		if t == r.reopened && len(r.Retries) > 0 {
			r.announce(t, statusOf(r.Retries[0].Ended), accepted)
		}
		r.announce(t, statusOf(t))
	}
}

func (r *run) announce(t *activev1.Ticket, statuses ...ordersv1.Status) {
	for _, status := range statuses {
		r.Feed = append(r.Feed, &ordersv1.OrderEvent{Status: status, Order: &ordersv1.OrderDetails{TicketId: t.Id}})
	}
}

// loseRetry leaves order 5 as it was before the retry.
func (r *run) loseRetry() {
	r.Stored[6] = r.Retries[0].Ended
	r.Sightings, r.Deliveries = r.Sightings[:4], r.Deliveries[:5]
}

func TestCheckAcceptsARightHistory(t *testing.T) {
	for name, vary := range map[string]func(*run){
		"as it is":                        func(*run) {},
		"CancelOrder came in time":        func(r *run) { r.Calls[6].Withdrawn = true },
		"an unanswered retry was stored":  func(r *run) { r.Retries[0].Answer = nil },
		"an unanswered retry was dropped": func(r *run) { r.loseRetry(); r.Retries[0].Answer = nil },
	} {
		r := goodRun()
		vary(r)
		r.agreeFeed()
		if violations := r.Check(); len(violations) > 0 {
			t.Errorf("%s: %v", name, violations)
		}
	}
}

func TestCheckFindsWhatIsWrong(t *testing.T) {
	tests := []struct {
		name  string
		want  Rule
		spoil func(*run)
	}{
		{"an acknowledged order is gone", NothingLost, func(r *run) { r.Stored = slices.Delete(r.Stored, 5, 6) }},
		{"a ticket holds another order", NothingLost, func(r *run) { r.withdrawn.Key = "4" }},
		{"a call ran and was never stored", NothingLost, func(r *run) { r.Deliveries = append(r.Deliveries, Delivery{Ticket: "ghost"}) }},
		{"the store fell behind a client", NothingLost, func(r *run) { r.order.Revision-- }},
		{"a client saw time go back", NothingLost, func(r *run) { slices.Reverse(r.Sightings[:2]) }},
		{"a failover undid a claim that a watch saw", NothingLost, func(r *run) { r.Sightings[0].Revision, r.Sightings = 20, r.Sightings[:1] }},
		{"a failover undid CancelTicket", NothingLost, func(r *run) {
			r.Sightings = append(r.Sightings, &activev1.Ticket{Id: "withdrawn", State: cancelled, Revision: 10})
		}},

		{"a call is still in line", NothingUnfinished, func(r *run) { r.withdrawn.State = activev1.State_STATE_QUEUED }},
		{"an attempt never ended", NothingUnfinished, func(r *run) { r.order.Attempts[0].Outcome = 0 }},

		{"a repeated order got a new ticket", AcceptedOnce, func(r *run) {
			r.Stored = append(r.Stored, ticket("duplicate", Order, "3", cancelled))
			r.Calls = append(r.Calls, Call{Method: Order, Key: "3", Ticket: "duplicate", Cancelled: true})
		}},

		{"a final state changed", OneOutcome, func(r *run) { r.Sightings[1].State = cancelled }},
		{"a result changed", OneOutcome, func(r *run) { r.Sightings[1].Result = pack(wrapperspb.String("delivery 0")) }},
		{"a call was reopened unasked", OneOutcome, func(r *run) { r.Retries, r.Sightings = nil, r.Sightings[3:] }},
		{"a result changed after a retry", OneOutcome, func(r *run) { r.Sightings[4].State = failed }},
		{"a call shipped after it was answered as cancelled", OneOutcome, func(r *run) { r.Sightings[0].State = cancelled }},
		{"a lookup saw another receipt", OneOutcome, func(r *run) { r.first.Result = found("delivery 0", "delivery 2") }},
		{"two attempts succeeded", OneOutcome, func(r *run) { r.order.Attempts[0].Outcome = won }},
		{"a lost attempt finished the call", OneOutcome, func(r *run) { r.first.Attempts[0].Outcome = lost }},

		{"confirmed without the backend", BackendDecides, func(r *run) { r.Deliveries = slices.Delete(r.Deliveries, 1, 2) }},
		{"confirmed against the backend", BackendDecides, func(r *run) { r.Deliveries[1].Status = 422 }},
		{"rejected for an outage", BackendDecides, func(r *run) { r.Deliveries[4].Status = 503 }},
		{"given another call's answer", BackendDecides, func(r *run) { r.second.Result = r.first.Result }},
		{"cancelled unasked", BackendDecides, func(r *run) { r.Calls[6].Cancelled = false }},
		{"a lookup gave up early", BackendDecides, func(r *run) { r.unlucky.AttemptCount = 2 }},
		{"a lookup missed its order", BackendDecides, func(r *run) { r.unlucky.Failure.Code = int32(codes.NotFound) }},

		{"a thawed replica stored its result", NoStaleResult, func(r *run) { r.Deliveries[1].Node = "a" }},
		{"a replaced worker stored its result", NoStaleResult, func(r *run) { r.Deliveries[1].Arrived = at(11) }},

		{"two replicas ran one attempt", NoStrayRun, func(r *run) { r.Deliveries[0].Ticket = "second" }},
		{"a call cancelled in line ran", NoStrayRun, func(r *run) { r.Deliveries[0].Ticket = "withdrawn" }},

		{"a cancellation was forgotten", CancelHolds, func(r *run) { r.Sightings[0].CancelRequested = true }},
		{"a cancellation was forgotten before a retry", CancelHolds, func(r *run) { r.Sightings[2].AttemptCount = 0 }},
		{"a cancelled attempt ended in a rejection", CancelHolds, func(r *run) { r.Retries[0].Ended.State = failed }},
		{"CancelTicket did nothing", CancelHolds, func(r *run) { r.Sightings[2].CancelRequested = false }},
		{"an order shipped after CancelOrder", CancelHolds, func(r *run) { r.Calls[0].Withdrawn = true }},
		{"an attempt started after CancelOrder", CancelHolds, func(r *run) { r.Calls[6].Withdrawn, r.withdrawn.AttemptCount = true, 1 }},

		{"a retry was lost", RetryHolds, (*run).loseRetry},
		{"a retry ran nothing", RetryHolds, func(r *run) { r.Retries[0].Ended.AttemptCount, r.Sightings = 2, nil }},
		{"an old cancellation ended a retry", RetryHolds, func(r *run) {
			r.reopened.State, r.reopened.Attempts[1].Outcome, r.Sightings = cancelled, stopped, nil
		}},

		{"a lookup overlapped its order", ObjectOrder, func(r *run) { r.Deliveries[1].Answered = at(33) }},
		{"two lookups changed places", ObjectOrder, func(r *run) { r.Calls[1], r.Calls[2] = r.Calls[2], r.Calls[1] }},
		{"a lookup found its order unfinished", ObjectOrder, func(r *run) {
			r.first.Result = pack(&ordersv1.OrderDetails{Status: ordersv1.Status_STATUS_PROCESSING})
		}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			r := goodRun()
			test.spoil(r)
			r.agreeFeed()
			if got := r.Check(); len(got) != 1 || got[0].Rule != test.want {
				t.Errorf("got %v, want one violation of %q", got, test.want)
			}
		})
	}
}

func at(second int64) time.Time { return time.Unix(second, 0) }

func ticket(id, method, key string, state activev1.State, attempts ...*activev1.Attempt) *activev1.Ticket {
	t := &activev1.Ticket{Id: id, Method: method, Key: key, State: state, Revision: 9, Attempts: attempts}
	for _, attempt := range attempts {
		t.AttemptCount++
		attempt.Number = t.AttemptCount
	}
	return t
}

func attempt(node string, start int64, outcome activev1.Outcome) *activev1.Attempt {
	return &activev1.Attempt{Node: node, StartTime: timestamppb.New(at(start)), Outcome: outcome}
}

func found(receipt, details string) *anypb.Any {
	return pack(&ordersv1.OrderDetails{Status: ordersv1.Status_STATUS_CONFIRMED, Receipt: receipt, Details: details})
}

func pack(message proto.Message) *anypb.Any {
	packed, err := anypb.New(message)
	if err != nil {
		panic(err)
	}
	return packed
}
