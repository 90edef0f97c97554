package dashboard

import (
	"net/http"
	"slices"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// ticketView is one call. An order is its Order call, so both share this page.
type ticketView struct {
	call
	Order         *ordersv1.OrderDetails // nil unless the call is an order
	Answer        *ordersv1.OrderDetails // nil unless the call is a lookup that succeeded
	Notifications []call                 // the order's latest
	Timeline      timeline
}

func (v ticketView) Rejected() bool {
	return v.Order.GetStatus() == ordersv1.Status_STATUS_REJECTED
}

// Unsettled reports whether the call is an order that can still be completed or
// cancelled. A FAILED one can, since nobody knows what the backend did with it.
func (v ticketView) Unsettled() bool {
	return v.Order != nil && (v.GetFinishTime() == nil || v.Order.GetStatus() == ordersv1.Status_STATUS_FAILED)
}

// Silences counts the latest attempts at an unfinished order in which its backend went silent, if that keeps happening.
func (v ticketView) Silences() (n int) {
	for _, attempt := range slices.Backward(v.GetAttempts()) {
		if outcome := attempt.GetOutcome(); outcome == activev1.Outcome_OUTCOME_STALLED || outcome == activev1.Outcome_OUTCOME_TIMED_OUT {
			n++
		} else if attempt.GetEndTime() != nil {
			break
		}
	}
	if n < 2 || !v.Unsettled() {
		return 0
	}
	return n
}

// Row is the order as a list has it, so that its page shows the same trouble.
func (v ticketView) Row() orderRow { return orderRow{v.Order, v.Silences() > 0} }

// RepeatsLastAttempt reports whether the timeline has already shown why the call failed.
func (v ticketView) RepeatsLastAttempt() bool {
	attempts := v.GetAttempts()
	return len(attempts) > 0 && attempts[len(attempts)-1].GetFailure().GetMessage() == v.GetFailure().GetMessage()
}

// Noun is what the page's questions call the call.
func (v ticketView) Noun() string {
	switch {
	case v.Order != nil:
		return "order"
	case v.IsNotification():
		return "notification"
	default:
		return "lookup"
	}
}

func (d *Dashboard) order(r *http.Request) (ticketView, error) {
	if pathID(r) == "" {
		return ticketView{}, errNoSuchPage
	}
	order, err := d.getOrder(r.Context(), pathID(r))
	if err != nil {
		return ticketView{}, err
	}
	return d.readTicket(r, order.GetTicketId())
}

func (d *Dashboard) ticket(r *http.Request) (ticketView, error) {
	return d.readTicket(r, pathID(r))
}

func (d *Dashboard) readTicket(r *http.Request, id string) (ticketView, error) {
	ticket, err := d.getTicket(r.Context(), id)
	if err != nil {
		return ticketView{}, err
	}
	trail, err := d.api.ListAuditEntries(r.Context(), &activev1.ListAuditEntriesRequest{TicketId: id, PageSize: timelineEntries})
	if err != nil {
		return ticketView{}, err
	}
	var view ticketView
	if ticket.GetMethod() == orderMethod {
		// Read second, so that a finished timeline never ends in "Processing".
		if view.Order, err = d.getOrder(r.Context(), ticket.GetKey()); err != nil {
			return ticketView{}, err
		}
		view.call = call{ticket, view.Order.GetOrderNumber()}
		view.Notifications, _, err = d.listCalls(r.Context(), &activev1.ListTicketsRequest{
			Method: orderspec.NotificationMethod, Key: ticket.GetKey(), PageSize: overviewRows,
		})
		if err != nil {
			return ticketView{}, err
		}
	} else {
		view.call = d.callOf(r.Context(), ticket)
	}
	view.Timeline = timelineOf(ticket, view.Order, trail, time.Now())
	if answer := new(ordersv1.OrderDetails); ticket.GetResult().UnmarshalTo(answer) == nil {
		view.Answer = answer
	}
	return view, nil
}
