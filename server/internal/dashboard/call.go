package dashboard

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

const (
	orderMethod  = ordersv1.OrderService_Order_FullMethodName
	lookupMethod = ordersv1.OrderService_FindOrderDetails_FullMethodName
)

// A call is a ticket, with the number of the order that it is about.
type call struct {
	*activev1.Ticket
	Number string // as the shop spelled it
}

func (d *Dashboard) callOf(ctx context.Context, ticket *activev1.Ticket) call {
	return call{ticket, d.numberOf(ctx, ticket.GetKey())}
}

// numberOf reads the order if it must, since a key drops the zeros of 000123.
func (d *Dashboard) numberOf(ctx context.Context, key string) string {
	if _, numeric := orderspec.OrderID(key); numeric {
		if order, err := d.getOrder(ctx, key); err == nil {
			return order.GetOrderNumber()
		}
	}
	return key // A lookup may name an order that does not exist.
}

func (d *Dashboard) listCalls(ctx context.Context, request *activev1.ListTicketsRequest) (calls []call, nextPage string, err error) {
	page, err := d.api.ListTickets(ctx, request)
	for _, ticket := range page.GetTickets() {
		calls = append(calls, d.callOf(ctx, ticket))
	}
	return calls, page.GetNextPageToken(), err
}

func (d *Dashboard) getTicket(ctx context.Context, id string) (*activev1.Ticket, error) {
	return d.api.GetTicket(ctx, &activev1.GetTicketRequest{Id: id})
}

func (d *Dashboard) getOrder(ctx context.Context, number string) (*ordersv1.OrderDetails, error) {
	return d.api.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderNumber: number})
}

func (c call) IsNotification() bool { return c.GetMethod() == orderspec.NotificationMethod }

func (c call) Name() string {
	switch c.GetMethod() {
	case orderMethod:
		return "Order " + c.Number
	case lookupMethod:
		return "Lookup of " + c.Number
	case orderspec.NotificationMethod:
		return "Notification of " + c.Number
	default:
		return path.Base(c.GetMethod()) + " " + c.Number
	}
}

// Trouble returns why the call failed, or else why its latest ended attempt did.
func (c call) Trouble() string {
	failure := c.GetFailure()
	if failure == nil && c.GetFinishTime() == nil {
		for _, attempt := range c.GetAttempts() {
			if attempt.GetFailure() != nil {
				failure = attempt.GetFailure()
			}
		}
	}
	return failure.GetMessage()
}

// Note is the call's line in a list.
func (c call) Note() string { return noteOf(c.GetWaitingFor(), c.GetRetryTime(), c.Trouble()) }

// Event is the type of a notification, as its receiver sees it.
func (c call) Event() string {
	if c.GetEventType() == activev1.EventType_EVENT_TYPE_SUCCEEDED {
		return "order.confirmed"
	}
	return "order." + slug(c.GetEventType())
}

// An orderRow is an order in a list.
type orderRow struct {
	*ordersv1.OrderDetails
	Stalling bool
}

func rowOf(order *ordersv1.OrderDetails, survey *activev1.Survey) orderRow {
	stalling := slices.Contains(survey.GetStallingKeys(), orderspec.KeyOfNumber(order.GetOrderNumber()))
	return orderRow{order, stalling && order.GetFinishTime() == nil}
}

// Note says where the order is, and what it waits for or what went wrong.
func (o orderRow) Note() string {
	note := noteOf(o.GetWaitingFor(), o.GetRetryTime(), o.GetReason())
	if o.GetWaitingFor() == activev1.Wait_WAIT_START_TIME {
		note = "Starts " + due(o.GetStartTime())
	} else if o.Stalling {
		note = "Backend " + o.GetBackend() + " keeps going silent · " + note
	}
	if o.GetStep() != "" {
		note = work(o.GetStep(), o.GetUndoing()) + " · " + note
	}
	return strings.TrimSuffix(note, " · ")
}

// work names a step, or its undoing.
func work(step string, undo bool) string {
	if undo {
		return "Undoing " + step
	}
	return "Step " + step
}

// noteOf says why a call is not moving, or else what went wrong. A call that waits
// for a callback is well, so the failure of an earlier attempt is left out.
func noteOf(wait activev1.Wait, retry *timestamppb.Timestamp, trouble string) string {
	switch trouble = text.Gist(trouble); {
	case wait == activev1.Wait_WAIT_UNSPECIFIED:
		return trouble
	case retry == nil:
		return waiting(wait)
	case overdue(retry):
		return "Retry " + due(retry) + " · " + waiting(wait)
	default:
		return "Retry " + due(retry) + " · " + trouble
	}
}

var waits = map[activev1.Wait]string{
	activev1.Wait_WAIT_WORKER:       "Waiting for a worker",
	activev1.Wait_WAIT_EARLIER_CALL: "Waiting for earlier work on this order",
	activev1.Wait_WAIT_START_TIME:   "Waiting for its start time",
	activev1.Wait_WAIT_RETRY:        "Waiting to retry",
	activev1.Wait_WAIT_CALLBACK:     "Waiting for the backend to call back",
	activev1.Wait_WAIT_PAUSE:        "Waiting for a pause to end",
	activev1.Wait_WAIT_LIMIT:        "Waiting for room under a limit",
	activev1.Wait_WAIT_BACKEND:      "Waiting for its backend, which has yet to fetch it or is unknown here",
	activev1.Wait_WAIT_PACING:       "Waiting while a failing backend is paced",
}

// waiting puts a ticket's waiting_for into words.
func waiting(wait activev1.Wait) string {
	if words, known := waits[wait]; known {
		return words
	}
	return "Waiting: " + label(wait)
}

// expired reports whether an order is past its expiry time, so that no retry is allowed.
func expired(order *ordersv1.OrderDetails) bool {
	return order.GetExpireTime() != nil && time.Now().After(order.GetExpireTime().AsTime())
}
