// Package history judges a run of a cluster by what its clients, its backend
// and its store each have to say about it.
package history

import (
	"fmt"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// A History is the record of one run, taken once the cluster has come to rest.
type History struct {
	// Calls that were acknowledged. Each was sent only after the one before it
	// on the same order had been.
	Calls []Call
	// Sightings are tickets as clients saw them, each ticket's in the order seen.
	Sightings []*activev1.Ticket
	// CancelAnswers are those of the sightings that CancelTicket returned.
	CancelAnswers []*activev1.Ticket
	// Retries has at most one entry for a ticket, which nobody cancels afterwards.
	Retries []Retry
	// Contests has at most one entry for a ticket, which nobody watches or retries.
	Contests []Contest
	// Erased holds the tickets of the orders for which EraseOrder answered OK. Nobody watches them.
	Erased []string
	// Audit is the whole audit trail.
	Audit []*activev1.AuditEntry
	// Feed is what one reader of the feed was given, from the start of the run to its end.
	// It is nil if nobody read the feed.
	Feed []*ordersv1.OrderEvent
	// Deliveries are all the requests that reached the backend.
	Deliveries []Delivery
	// Stored holds every ticket in the store.
	Stored []*activev1.Ticket
	// Orders holds every order in the store.
	Orders []*ordersv1.OrderDetails
}

// A Call is an Order or a FindOrderDetails that was answered with a ticket.
type Call struct {
	Method, Key, Ticket string
	// Cancelled says that the client went on to ask for its cancellation.
	Cancelled bool
	// Withdrawn says that CancelOrder answered OK. Nobody retries such a call.
	Withdrawn bool
}

// A Retry is a client's request to reopen a call.
type Retry struct {
	// Ended is the final state that the client had seen.
	Ended *activev1.Ticket
	// Answer is what RetryTicket returned. If it is nil, the call may or may not
	// have been reopened.
	Answer *activev1.Ticket
	// Repeated says that the request was sent more than once, and each may have reopened the call.
	Repeated bool
}

// A Contest is an order whose customer sent CompleteOrder, a forced CancelOrder and a
// forced AmendOrder side by side. Each is nil if it was not sent.
type Contest struct {
	Ticket                  string
	Complete, Cancel, Amend *Request
}

// A Request was answered with an order, or else was refused. A refused request
// may still have its effect, through a copy that the client had given up on.
type Request struct{ Answer *ordersv1.OrderDetails }

func (r *Request) answer() *ordersv1.OrderDetails {
	if r == nil {
		return nil
	}
	return r.Answer
}

// Callback is the receipt or the rejection of every CompleteOrder.
const Callback = "callback"

// An order is for Quantity of one item, and for AmendedQuantity once it is amended.
const (
	Quantity        = 2
	AmendedQuantity = 3
)

// The start of an account's name tells the backend how to treat its orders. Accounts
// take turns, so a single one with all of those orders would fall far behind.
const (
	// CallsBack orders are at first answered with 202.
	CallsBack = "calls-back-"
	// TurnedAway orders are refused for their first few seconds, which gives their
	// customers time to cancel them.
	TurnedAway = "turned-away-"
)

// A Delivery is one request to the backend.
type Delivery struct {
	Number       int
	Ticket, Node string
	// Arrived is by the clock that also dates attempts: containers share one.
	Arrived time.Time
	// Answered is read before the answer is sent. It and Status are zero if
	// the replica hung up first.
	Answered time.Time
	Status   int
	// These are from the order in the request.
	Attempt  int32
	Quantity int64
}

// Reply is the text of the answer. No two are alike, so a stored result tells
// which delivery it came from.
func (d Delivery) Reply() string { return fmt.Sprint("delivery ", d.Number) }

// A Rule is one thing that must be true of every history.
type Rule string

const (
	NothingLost       Rule = "nothing acknowledged or delivered is lost"
	NothingUnfinished Rule = "nothing is left unfinished"
	AcceptedOnce      Rule = "an order is accepted once"
	OneOutcome        Rule = "a call has one final state"
	BackendDecides    Rule = "a call ends as the backend decided"
	NoStaleResult     Rule = "no superseded attempt's result is stored"
	NoStrayRun        Rule = "every delivery has an attempt"
	CancelHolds       Rule = "no attempt starts after a cancellation"
	RetryHolds        Rule = "an acknowledged retry runs the call again"
	AnswerHolds       Rule = "an acknowledged callback holds"
	AmendmentHolds    Rule = "an acknowledged amendment holds"
	ErasureHolds      Rule = "an acknowledged erasure holds, and is audited once"
	InWindow          Rule = "an order runs and expires by its own times"
	FeedIsHistory     Rule = "the feed equals the history"
	ObjectOrder       Rule = "an object's calls run in the order accepted"
)

// A Violation is a ticket that breaks a rule.
type Violation struct {
	Rule           Rule
	Ticket, Detail string
}

func (v Violation) String() string {
	return fmt.Sprintf("broke %q: ticket %s %s", v.Rule, v.Ticket, v.Detail)
}
