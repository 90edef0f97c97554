package history

import (
	"slices"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// checkFeed wants one event for each time that an order finished or was reopened, and no other.
func (c *checker) checkFeed(feed []*ordersv1.OrderEvent) {
	events := map[string][]ordersv1.Status{} // by ticket id
	for _, event := range feed {
		id := event.Order.GetTicketId()
		events[id] = append(events[id], event.Status)
		if c.stored[id].GetMethod() != Order {
			c.broke(FeedIsHistory, id, "has the event %v, but is no order in the store", event.Status)
		}
	}
	for _, ticket := range c.orders {
		if final(ticket) && !c.explains(ticket, events[ticket.Id]) {
			c.broke(FeedIsHistory, ticket.Id, "has the events %v, and is %v", events[ticket.Id], ticket)
		}
	}
}

// explains reports whether these can be the events of a finished order.
func (c *checker) explains(ticket *activev1.Ticket, events []ordersv1.Status) bool {
	want := []ordersv1.Status{statusOf(ticket)}
	if retry, ok := c.retries[ticket.Id]; ok && retry.Ended.Revision < ticket.Revision {
		want = slices.Insert(want, 0, statusOf(retry.Ended), accepted)
		for retry.Repeated && len(want) < len(events) {
			want = slices.Insert(want, 2, rejected, accepted)
		}
	}
	// A callback or a forced cancel may have settled an order that had expired.
	settled := c.calledBack(ticket) || c.contests[ticket.Id].Cancel != nil && statusOf(ticket) == calledOff
	if expiry := c.contents[ticket.Id].GetExpireTime(); settled && ticket.AttemptCount > 0 && len(events) > 1 &&
		expiry != nil && ticket.FinishTime.AsTime().After(expiry.AsTime()) {
		want = slices.Insert(want, 0, gaveUp)
	}
	return slices.Equal(events, want)
}
