package history

import (
	"slices"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv/ledger"
)

// The steps of an order that has any. Only the last cannot be undone.
const (
	Charge  = "charge"
	Reserve = "reserve"
	Ship    = "ship"
)

// The start of an account's name tells the backends of steps how to treat its orders.
const (
	// Slow orders take long enough for a cancel or an expiry to meet each step.
	Slow = "slow-"
	// Packed orders are slow too. They are never rejected, and their reservation is never given back.
	Packed = Slow + "packed-"
)

// Balanced is the rule for orders with steps.
const Balanced Rule = "a confirmed order has every step in force once, and a rejected or cancelled one none that could be undone"

// A Mishap is what has befallen a fetcher that held work.
type Mishap string

// The mishaps. Only the last is a fault of orderd's.
const (
	Died         Mishap = "died"
	Replaced     Mishap = "woke to find that its work was another's"
	AnsweredLate Mishap = "woke and had its answer taken"
	HeldTwice    Mishap = "had a heartbeat taken although its work was another's"
)

// Steps is the record of a run whose orders have steps, taken once the cluster has come to rest.
type Steps struct {
	// Visits has an entry for each order that was acknowledged.
	Visits []Visit
	// Books is what the backends did, by order id.
	Books map[int64]ledger.Ledger
	// Mishaps counts those of the fetchers, which do the second step.
	Mishaps map[Mishap]int
	// Feed and Orders are as in a History.
	Feed   []*ordersv1.OrderEvent
	Orders []*ordersv1.OrderDetails
}

// A Visit is what a customer did about an order with steps.
type Visit struct {
	OrderID int64
	Ticket  string
	// Cancelled says that CancelOrder answered OK. Forced and Retried say only that such a request was sent.
	Cancelled, Forced, Retried bool
}

// Check returns every violation in the record.
func (s Steps) Check() []Violation {
	c := checker{contents: map[string]*ordersv1.OrderDetails{}}
	for _, order := range s.Orders {
		c.contents[order.TicketId] = order
	}
	events := map[string][]ordersv1.Status{} // by ticket id
	for _, event := range s.Feed {
		events[event.Order.GetTicketId()] = append(events[event.Order.GetTicketId()], event.Status)
	}
	for _, visit := range s.Visits {
		switch order := c.contents[visit.Ticket]; {
		case order == nil:
			c.broke(NothingLost, visit.Ticket, "was acknowledged for order %d, but is not in the store", visit.OrderID)
		case order.Status == accepted || order.Status == processing:
			c.broke(NothingUnfinished, visit.Ticket, "is %v", order)
		default:
			c.checkBooks(visit, order, s.Books[visit.OrderID])
			c.checkCourse(visit, order, s.Books[visit.OrderID], events[visit.Ticket])
		}
	}
	return c.violations
}

func (c *checker) checkBooks(visit Visit, order *ordersv1.OrderDetails, books ledger.Ledger) {
	var err error
	switch {
	case order.Status == confirmed:
		err = books.Balance(1, Charge, Reserve, Ship)
	case order.Status == gaveUp: // No order runs out of attempts, so it has expired while it was being shipped.
		err = books.Balance(1, Charge, Reserve)
	case order.Status == calledOff && visit.Forced:
		err = books.Balance(0, Charge, Reserve)
	default:
		err = books.Balance(0, Charge, Reserve, Ship)
	}
	if err != nil {
		c.broke(Balanced, visit.Ticket, "is %v, and %v: %v", order.Status, err, order)
	}
}

// checkCourse lets an order go on after a cancel, or make more than one event, only if something has reopened it.
func (c *checker) checkCourse(visit Visit, order *ordersv1.OrderDetails, books ledger.Ledger, events []ordersv1.Status) {
	reopened := visit.Retried || Refused(books)
	if visit.Cancelled && !visit.Forced && !reopened && order.Status != calledOff && order.Status != rejected {
		c.broke(CancelHolds, visit.Ticket, "was cancelled, and is %v", order)
	}
	last := len(events) - 1
	if last < 0 || events[last] != order.Status || (last > 0 && !reopened) || (last > 0 && !slices.Contains(events, accepted)) {
		c.broke(FeedIsHistory, visit.Ticket, "has the events %v, and is %v", events, order)
	}
}

// Refused reports whether a backend has refused to undo one of an order's steps.
func Refused(books ledger.Ledger) bool {
	for _, entry := range books {
		if entry.Gone {
			return true
		}
	}
	return false
}
