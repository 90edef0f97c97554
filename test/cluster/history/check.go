package history

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// The two methods that a history holds.
const (
	Order  = ordersv1.OrderService_Order_FullMethodName
	Lookup = ordersv1.OrderService_FindOrderDetails_FullMethodName
)

// lookupAttempts is FindOrderDetails' max_attempts, few enough for faults to use up.
const lookupAttempts = 3

type checker struct {
	stored     map[string]*activev1.Ticket       // by ticket id
	orders     map[string]*activev1.Ticket       // by key
	deliveries map[string][]Delivery             // by ticket id
	cancelled  map[string]bool                   // by ticket id
	retries    map[string]Retry                  // by ticket id
	contests   map[string]Contest                // by ticket id
	contents   map[string]*ordersv1.OrderDetails // by ticket id
	violations []Violation
}

// Check returns every violation in the history.
func (h History) Check() []Violation {
	c := checker{
		stored:     map[string]*activev1.Ticket{},
		orders:     map[string]*activev1.Ticket{},
		deliveries: map[string][]Delivery{},
		cancelled:  map[string]bool{},
		retries:    map[string]Retry{},
		contests:   map[string]Contest{},
		contents:   map[string]*ordersv1.OrderDetails{},
	}
	for _, order := range h.Orders {
		c.contents[order.TicketId] = order
	}
	for _, ticket := range h.Stored {
		c.addStored(ticket)
	}
	for _, delivery := range h.Deliveries {
		c.addDelivery(delivery)
	}
	for _, retry := range h.Retries {
		c.retries[retry.Ended.Id] = retry
		c.checkRetry(retry)
	}
	for _, contest := range h.Contests {
		c.contests[contest.Ticket] = contest
		c.checkContest(contest)
	}
	c.checkErasures(h.Erased, h.Audit)
	c.checkCalls(h.Calls)
	c.checkSightings(h.Sightings)
	c.checkCancelAnswers(h.CancelAnswers)
	for _, ticket := range h.Stored {
		c.checkAttempts(ticket)
		c.checkOutcome(ticket)
		c.checkWindow(ticket)
	}
	if h.Feed != nil {
		c.checkFeed(h.Feed)
	}
	return c.violations
}

func (c *checker) broke(rule Rule, ticket, format string, args ...any) {
	c.violations = append(c.violations, Violation{rule, ticket, fmt.Sprintf(format, args...)})
}

func (c *checker) addStored(ticket *activev1.Ticket) {
	c.stored[ticket.Id] = ticket
	if ticket.Method != Order {
		return
	}
	if original := c.orders[ticket.Key]; original != nil {
		c.broke(AcceptedOnce, ticket.Id, "holds order %s, as %s does", ticket.Key, original.Id)
		return
	}
	c.orders[ticket.Key] = ticket
}

func (c *checker) addDelivery(d Delivery) {
	c.deliveries[d.Ticket] = append(c.deliveries[d.Ticket], d)
	if c.stored[d.Ticket] == nil {
		c.broke(NothingLost, d.Ticket, "reached the backend, but is not in the store")
	}
}

// checkCalls judges order at the backend, not by the store's timestamps: a
// transaction may be dated before one that it waited for.
func (c *checker) checkCalls(calls []Call) {
	decided := map[string]Delivery{} // by key: the answer that ended the latest call so far
	seen := map[string]bool{}
	for _, call := range calls {
		c.cancelled[call.Ticket] = c.cancelled[call.Ticket] || call.Cancelled
		ticket := c.stored[call.Ticket]
		if ticket == nil || ticket.Method != call.Method || ticket.Key != call.Key {
			c.broke(NothingLost, call.Ticket, "acknowledged %s of %s, but the store has %v", call.Method, call.Key, ticket)
			continue
		}
		if call.Withdrawn {
			c.checkWithdrawal(ticket)
		}
		if seen[call.Ticket] { // A repeated order keeps its first place in the line.
			continue
		}
		seen[call.Ticket] = true
		for _, d := range c.deliveries[call.Ticket] {
			if ahead := decided[call.Key]; d.Arrived.Before(ahead.Answered) {
				c.broke(ObjectOrder, call.Ticket, "reached the backend %v before %s was answered", ahead.Answered.Sub(d.Arrived), ahead.Ticket)
			}
		}
		if d, ok := c.decidingDelivery(ticket); ok {
			decided[call.Key] = d
		}
	}
}

func (c *checker) checkSightings(sightings []*activev1.Ticket) {
	revisions := map[string]int64{}
	for _, seen := range sightings {
		end := c.endAfter(seen)
		switch {
		case end == nil || end.Revision < seen.Revision:
			c.broke(NothingLost, seen.Id, "was seen at revision %d, but the store has %v", seen.Revision, end)
		case seen.Revision < revisions[seen.Id]:
			c.broke(NothingLost, seen.Id, "went back from revision %d to %d", revisions[seen.Id], seen.Revision)
		case final(seen) && !sameOutcome(seen, end):
			c.broke(OneOutcome, seen.Id, "was seen as %v, but ended as %v", seen, end)
		case seen.CancelRequested && (end.AttemptCount > seen.AttemptCount || end.State == activev1.State_STATE_FAILED):
			c.broke(CancelHolds, seen.Id, "was cancelled in attempt %d, and is %v after %d", seen.AttemptCount, end.State, end.AttemptCount)
		}
		revisions[seen.Id] = seen.Revision
	}
}

func (c *checker) checkAttempts(ticket *activev1.Ticket) {
	if delivered := len(c.deliveries[ticket.Id]); delivered > int(ticket.AttemptCount) {
		c.broke(NoStrayRun, ticket.Id, "was delivered %d times in %d attempts", delivered, ticket.AttemptCount)
	}
	for _, attempt := range ticket.Attempts {
		decisive := attempt.Number == ticket.AttemptCount && ticket.State == activev1.State_STATE_SUCCEEDED
		switch {
		case attempt.Outcome == activev1.Outcome_OUTCOME_UNSPECIFIED:
			c.broke(NothingUnfinished, ticket.Id, "never ended attempt %d", attempt.Number)
		case decisive && c.calledBack(ticket): // The callback may have come after the attempt.
		case (attempt.Outcome == activev1.Outcome_OUTCOME_SUCCEEDED) != decisive:
			c.broke(OneOutcome, ticket.Id, "is %v, with %v in attempt %d of %d", ticket.State, attempt.Outcome, attempt.Number, ticket.AttemptCount)
		}
	}
}

func (c *checker) checkOutcome(ticket *activev1.Ticket) {
	switch {
	case !final(ticket):
		c.broke(NothingUnfinished, ticket.Id, "is %v", ticket.State)
	case c.calledBack(ticket), expired(ticket), c.contents[ticket.Id].GetErased(): // These have rules of their own.
	case ticket.State == activev1.State_STATE_CANCELLED:
		if !c.cancelled[ticket.Id] && c.contests[ticket.Id].Cancel == nil {
			c.broke(BackendDecides, ticket.Id, "was cancelled, and nobody asked for that")
		}
	case ticket.Method == Order:
		c.checkDecision(ticket)
	default:
		c.checkLookup(ticket)
	}
}

// checkDecision traces a stored outcome back to the backend's answer, which
// must have been given to the call's last attempt.
func (c *checker) checkDecision(ticket *activev1.Ticket) {
	want := http.StatusUnprocessableEntity
	if ticket.State == activev1.State_STATE_SUCCEEDED {
		want = http.StatusOK
	}
	d, ok := c.decidingDelivery(ticket)
	if !ok || d.Status != want || len(ticket.Attempts) == 0 {
		c.broke(BackendDecides, ticket.Id, "is %v with %q, which the backend did not answer with %d", ticket.State, reply(ticket), want)
		return
	}
	last := ticket.Attempts[len(ticket.Attempts)-1]
	if start := last.StartTime.AsTime(); d.Node != last.Node || d.Arrived.Before(start) {
		c.broke(NoStaleResult, ticket.Id, "holds the answer to a request from %s at %s, but its last attempt began on %s at %s",
			d.Node, d.Arrived.Format(time.RFC3339Nano), last.Node, start.Format(time.RFC3339Nano))
	}
}

func (c *checker) checkLookup(ticket *activev1.Ticket) {
	if ticket.State == activev1.State_STATE_FAILED {
		code := codes.Code(ticket.Failure.GetCode())
		if ticket.AttemptCount < lookupAttempts || code != codes.Unavailable && code != codes.DeadlineExceeded {
			c.broke(BackendDecides, ticket.Id, "failed with %v after %d attempts", ticket.Failure, ticket.AttemptCount)
		}
		return
	}
	order, found := c.orders[ticket.Key], details(ticket)
	if !final(order) {
		return // Reported as lost or unfinished.
	}
	if want := finalStatus[order.State]; found.Status != want {
		c.broke(ObjectOrder, ticket.Id, "found the order %v, and it ended %v", found.Status, want)
		return
	}
	if found.Status == ordersv1.Status_STATUS_CONFIRMED {
		if found.Receipt != reply(order) {
			c.broke(OneOutcome, order.Id, "was found with the receipt %q, but the store has %q", found.Receipt, reply(order))
		}
		c.checkDecision(ticket)
	}
}

func (c *checker) decidingDelivery(ticket *activev1.Ticket) (Delivery, bool) {
	deliveries, text := c.deliveries[ticket.Id], reply(ticket)
	i := slices.IndexFunc(deliveries, func(d Delivery) bool { return d.Reply() == text })
	if i < 0 {
		return Delivery{}, false
	}
	return deliveries[i], true
}

// No order runs out of attempts in a run, so one that failed was rejected, unless it has expired.
var finalStatus = map[activev1.State]ordersv1.Status{
	activev1.State_STATE_SUCCEEDED: ordersv1.Status_STATUS_CONFIRMED,
	activev1.State_STATE_FAILED:    ordersv1.Status_STATUS_REJECTED,
	activev1.State_STATE_CANCELLED: ordersv1.Status_STATUS_CANCELLED,
}

func final(ticket *activev1.Ticket) bool {
	_, ok := finalStatus[ticket.GetState()]
	return ok
}

func sameOutcome(a, b *activev1.Ticket) bool {
	return a.State == b.State && a.AttemptCount == b.AttemptCount && proto.Equal(a.Result, b.Result) && proto.Equal(a.Failure, b.Failure)
}

// reply returns the backend's text as the ticket holds it. A result that cannot
// be decoded gives none, and so matches no delivery.
func reply(ticket *activev1.Ticket) string {
	switch {
	case ticket.Failure != nil:
		return ticket.Failure.Message
	case ticket.Method == Lookup:
		return details(ticket).Details
	default:
		var receipt wrapperspb.StringValue
		_ = ticket.Result.UnmarshalTo(&receipt)
		return receipt.Value
	}
}

func details(lookup *activev1.Ticket) *ordersv1.OrderDetails {
	var found ordersv1.OrderDetails
	_ = lookup.Result.UnmarshalTo(&found)
	return &found
}
