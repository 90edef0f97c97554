package dashboard

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// ticketView is one call. An order is its Order call, so both share this page.
type ticketView struct {
	*activev1.Ticket
	Order    *ordersv1.OrderDetails // nil unless the call is an order
	Answer   *ordersv1.OrderDetails // nil unless the call is a lookup that succeeded
	Timeline []step
	Dropped  int // attempts that the ticket no longer keeps
}

// A step is an attempt, placed on the stretch of time that the timeline covers.
type step struct {
	*activev1.Attempt
	Took        time.Duration
	Left, Width float64 // percent
	ShowStack   bool
}

func (v ticketView) Rejected() bool {
	return v.Order.GetStatus() == ordersv1.Status_STATUS_REJECTED
}

func (d *Dashboard) order(w http.ResponseWriter, r *http.Request) error {
	order, err := d.getOrder(r.Context(), pathID(r))
	if err != nil {
		return err
	}
	return d.showTicket(w, r, order.GetTicketId())
}

func (d *Dashboard) ticket(w http.ResponseWriter, r *http.Request) error {
	return d.showTicket(w, r, pathID(r))
}

func (d *Dashboard) showTicket(w http.ResponseWriter, r *http.Request, id string) error {
	ticket, err := d.getTicket(r.Context(), id)
	if err != nil {
		return err
	}
	// Read second, so that a finished timeline never ends in "Processing".
	var order *ordersv1.OrderDetails
	if ticket.GetMethod() == ordersv1.OrderService_Order_FullMethodName {
		if order, err = d.getOrder(r.Context(), ticket.GetKey()); err != nil {
			return err
		}
	}
	view := ticketView{
		Ticket: ticket, Order: order, Timeline: timeline(ticket, time.Now()),
		Dropped: int(ticket.GetAttemptCount()) - len(ticket.GetAttempts()),
	}
	if answer := new(ordersv1.OrderDetails); ticket.GetResult().UnmarshalTo(answer) == nil {
		view.Answer = answer
	}
	d.render(w, r, http.StatusOK, ticketPage, view)
	return nil
}

// timeline lays the attempts out from the start of the first to the end of the
// call, and unfolds the latest stack.
func timeline(ticket *activev1.Ticket, now time.Time) []step {
	orNow := func(t *timestamppb.Timestamp) time.Time {
		if t == nil {
			return now
		}
		return t.AsTime()
	}
	attempts := ticket.GetAttempts()
	if len(attempts) == 0 {
		return nil
	}
	origin := attempts[0].GetStartTime().AsTime()
	whole := orNow(ticket.GetFinishTime()).Sub(origin)

	const thinnest = 1.0 // so that an attempt of milliseconds shows beside a pause of minutes
	steps := make([]step, len(attempts))
	var latestStack *step
	for i, attempt := range attempts {
		start := attempt.GetStartTime().AsTime()
		took := orNow(attempt.GetEndTime()).Sub(start)
		width := max(percent(took, whole), thinnest)
		steps[i] = step{Attempt: attempt, Took: took, Left: min(percent(start.Sub(origin), whole), 100-width), Width: width}
		if attempt.GetStack() != "" {
			latestStack = &steps[i]
		}
	}
	if latestStack != nil {
		latestStack.ShowStack = true
	}
	return steps
}

func (d *Dashboard) getOrder(ctx context.Context, written string) (*ordersv1.OrderDetails, error) {
	id, err := parseOrderID(written)
	if err != nil {
		return nil, err
	}
	return d.api.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: id})
}

func parseOrderID(written string) (int64, error) {
	id, err := strconv.ParseInt(written, 10, 64)
	if err != nil {
		return 0, status.Errorf(codes.InvalidArgument, "An order id is a positive whole number, not “%s”.", written)
	}
	return id, nil
}
