package history

import (
	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	accepted   = ordersv1.Status_STATUS_ACCEPTED
	processing = ordersv1.Status_STATUS_PROCESSING
	confirmed  = ordersv1.Status_STATUS_CONFIRMED
	rejected   = ordersv1.Status_STATUS_REJECTED
	gaveUp     = ordersv1.Status_STATUS_FAILED
	calledOff  = ordersv1.Status_STATUS_CANCELLED
)

// checkContest holds an order to what each of the requests that raced for it was told.
func (c *checker) checkContest(contest Contest) {
	ticket := c.stored[contest.Ticket]
	if !final(ticket) {
		return // Reported as lost or unfinished.
	}
	status := statusOf(ticket)
	// A rejection that comes while an attempt is being stopped cancels the order.
	if told := contest.Complete.answer(); told != nil && (told.Status != status || status != calledOff && reply(ticket) != Callback) {
		c.broke(AnswerHolds, ticket.Id, "was %v by its callback, and is %v with %q", told.Status, status, reply(ticket))
	}

	switch told := contest.Cancel.answer(); {
	case contest.Cancel == nil:
	case told == nil:
		if status != confirmed && status != rejected {
			c.broke(CancelHolds, ticket.Id, "refused a forced cancel, and is %v", status)
		}
	case ticket.AttemptCount > told.AttemptCount, status != calledOff && (status != confirmed || told.Status != processing):
		c.broke(CancelHolds, ticket.Id, "was %v after a forced cancel and %d attempts, and is %v after %d", told.Status, told.AttemptCount, status, ticket.AttemptCount)
	}

	if told := contest.Amend.answer(); told != nil {
		c.checkAmendment(ticket, told)
	}
}

func (c *checker) checkAmendment(ticket *activev1.Ticket, told *ordersv1.OrderDetails) {
	if order := c.contents[ticket.Id]; order.GetAmendCount() != 1 || order.Items[0].Quantity != AmendedQuantity {
		c.broke(AmendmentHolds, ticket.Id, "was amended once, but the store has %v", order)
	}
	for _, d := range c.deliveries[ticket.Id] {
		if d.Attempt > told.AttemptCount && d.Quantity != AmendedQuantity {
			c.broke(AmendmentHolds, ticket.Id, "was amended after %d attempts, and attempt %d had the old contents", told.AttemptCount, d.Attempt)
		}
	}
}

// checkWindow relies on amendments keeping an order's times.
func (c *checker) checkWindow(ticket *activev1.Ticket) {
	order := c.contents[ticket.Id]
	start, expiry := order.GetStartTime(), order.GetExpireTime()
	for _, attempt := range ticket.Attempts {
		if began := attempt.StartTime.AsTime(); began.Before(start.AsTime()) || expiry != nil && began.After(expiry.AsTime()) {
			c.broke(InWindow, ticket.Id, "began attempt %d at %v, outside the times of %v", attempt.Number, began, order)
		}
	}
	if !expired(ticket) {
		return
	}
	if untouched := ticket.AttemptCount == 0; expiry == nil || ticket.FinishTime.AsTime().Before(expiry.AsTime()) || untouched != (statusOf(ticket) == calledOff) {
		c.broke(InWindow, ticket.Id, "expired as %v, and the order is %v", ticket, order)
	}
}

// calledBack reports whether a ticket holds the answer that its customer gave for the backend.
func (c *checker) calledBack(ticket *activev1.Ticket) bool {
	return c.contests[ticket.Id].Complete != nil && reply(ticket) == Callback && ticket.AttemptCount > 0
}

func expired(ticket *activev1.Ticket) bool {
	return ticket.Method == Order && codes.Code(ticket.Failure.GetCode()) == codes.DeadlineExceeded
}

// statusOf returns the status of a finished order.
func statusOf(ticket *activev1.Ticket) ordersv1.Status {
	if ticket.State == activev1.State_STATE_FAILED && expired(ticket) {
		return gaveUp
	}
	return finalStatus[ticket.State]
}
