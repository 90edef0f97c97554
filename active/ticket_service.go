package active

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

const (
	maxWait = time.Minute
	// replyTime is what a wait leaves of the caller's deadline, at most.
	replyTime = 250 * time.Millisecond
)

var errNoID = fault.Field("id", "is required")

type ticketService struct {
	activev1.UnimplementedTicketServiceServer
	*Runtime
}

func (s *ticketService) GetTicket(ctx context.Context, request *activev1.GetTicketRequest) (*activev1.Ticket, error) {
	wait := min(request.GetWait().AsDuration(), maxWait)
	if wait < 0 {
		return nil, fault.Field("wait", "must not be negative")
	}
	c, err := s.get(ctx, request.GetId())
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = min(wait, left-min(left/4, replyTime))
	}
	if err == nil && wait > 0 && !c.State.Final() {
		return s.await(ctx, ticketOf(ctx, c), wait)
	}
	return s.answer(ctx, c, err)
}

// await returns the ticket once it is final, or as it stands after the wait. It
// keeps the ticket and not the call, whose request may be large.
func (s *ticketService) await(ctx context.Context, ticket *activev1.Ticket, wait time.Duration) (*activev1.Ticket, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for latest, err := range s.queue.Watch(waiting, ticket.GetId()) {
		if err == nil {
			ticket = ticketOf(ctx, latest)
		} else if waiting.Err() == nil || ctx.Err() != nil {
			return nil, s.rpcError(ctx, err)
		}
	}
	return ticket, nil
}

func (s *ticketService) WatchTicket(request *activev1.WatchTicketRequest, stream grpc.ServerStreamingServer[activev1.Ticket]) error {
	if request.GetId() == "" {
		return errNoID
	}
	ctx := stream.Context()
	for c, err := range s.queue.Watch(ctx, request.GetId()) {
		if err != nil {
			return s.rpcError(ctx, err)
		}
		if err := stream.Send(ticketOf(ctx, c)); err != nil {
			return err
		}
	}
	return nil
}

func (s *ticketService) ListTickets(ctx context.Context, request *activev1.ListTicketsRequest) (*activev1.ListTicketsResponse, error) {
	filter := store.Filter{Method: request.GetMethod(), Key: request.GetKey(), Group: request.GetGroup(), States: storedStates(request.GetState())}
	if filter.States == nil && request.GetState() != activev1.State_STATE_UNSPECIFIED {
		return nil, fault.Field("state", "is not a known state")
	}
	calls, next, err := s.list(ctx, filter, request)
	if err != nil {
		return nil, err
	}
	response := &activev1.ListTicketsResponse{NextPageToken: next}
	for _, c := range calls {
		response.Tickets = append(response.Tickets, ticketOf(ctx, c))
	}
	return response, nil
}

func (s *ticketService) CancelTicket(ctx context.Context, request *activev1.CancelTicketRequest) (*activev1.Ticket, error) {
	return s.edit(ctx, request.GetId(), func(c *call.Call, now call.Time) (*call.Call, error) {
		if c.Once && restricted(ctx) {
			return nil, fault.New(codes.PermissionDenied, "ADMIN_ONLY", "only an admin can cancel a ticket of %s", c.Method)
		}
		return c.Cancelled(now), nil
	})
}

func (s *ticketService) RetryTicket(ctx context.Context, request *activev1.RetryTicketRequest) (*activev1.Ticket, error) {
	return s.edit(ctx, request.GetId(), func(c *call.Call, now call.Time) (*call.Call, error) {
		var obstacle string
		var override fault.Override
		switch c.State {
		case call.Queued:
			obstacle = "is queued already"
		case call.Running:
			obstacle = "is running"
		case call.Succeeded:
			obstacle, override = "has succeeded, and only resend reopens it", fault.Resend
		case call.Rejected:
			obstacle, override = "was rejected, and only force reopens it", fault.Force
		case call.Cancelled:
			obstacle, override = "was cancelled, and only force reopens it", fault.Force
		}
		lifted := override == fault.Force && request.GetForce() || override == fault.Resend && request.GetResend()
		if obstacle != "" && !lifted {
			return nil, fault.Unless(codes.FailedPrecondition, "NOT_RETRYABLE", override, "the call %s", obstacle)
		}
		return c.Retried(now), nil
	})
}

func (s *ticketService) edit(ctx context.Context, id string, transition call.Transition) (*activev1.Ticket, error) {
	c, err := s.change(ctx, func() (*call.Call, error) { return s.get(ctx, id) }, transition)
	return s.answer(ctx, c, err)
}

func (s *ticketService) get(ctx context.Context, id string) (*call.Call, error) {
	if id == "" {
		return nil, errNoID
	}
	return s.queue.Get(ctx, id)
}

func (s *ticketService) answer(ctx context.Context, c *call.Call, err error) (*activev1.Ticket, error) {
	if err != nil {
		return nil, s.rpcError(ctx, err)
	}
	return ticketOf(ctx, c), nil
}
