package dashboard

import (
	"net/http"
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
	Notifications []*activev1.Ticket     // the order's latest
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

// Noun is what the page's questions call the call.
func (v ticketView) Noun() string {
	switch {
	case v.Order != nil:
		return "order"
	case v.IsNotification():
		return "notification"
	default:
		return "call"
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
	view := ticketView{Timeline: timelineOf(ticket, trail, time.Now())}
	if ticket.GetMethod() == orderMethod {
		// Read second, so that a finished timeline never ends in "Processing".
		if view.Order, err = d.getOrder(r.Context(), ticket.GetKey()); err != nil {
			return ticketView{}, err
		}
		view.call = call{ticket, view.Order.GetOrderNumber()}
		notifications, err := d.api.ListTickets(r.Context(), &activev1.ListTicketsRequest{
			Method: orderspec.NotificationMethod, Key: ticket.GetKey(), PageSize: overviewRows,
		})
		if err != nil {
			return ticketView{}, err
		}
		view.Notifications = notifications.GetTickets()
	} else {
		view.call = d.callOf(r.Context(), ticket)
	}
	if answer := new(ordersv1.OrderDetails); ticket.GetResult().UnmarshalTo(answer) == nil {
		view.Answer = answer
	}
	return view, nil
}
