package active

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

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
	until, err := endOfWait(ctx, request.GetWait())
	if err != nil {
		return nil, err
	}
	c, err := s.get(ctx, request.GetId())
	if wait := time.Until(until); err == nil && wait > 0 && !c.State.Final() {
		return s.await(ctx, s.ticketOf(ctx, c), wait)
	}
	return s.answer(ctx, c, err)
}

// endOfWait caps the wait that a caller asks for.
func endOfWait(ctx context.Context, asked *durationpb.Duration) (time.Time, error) {
	wait := min(asked.AsDuration(), maxWait)
	if wait < 0 {
		return time.Time{}, fault.Field("wait", "must not be negative")
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = min(wait, left-min(left/4, replyTime))
	}
	return time.Now().Add(wait), nil
}

// await returns the ticket once it is final, or as it stands after the wait. It
// keeps the ticket and not the call, whose request may be large.
func (s *ticketService) await(ctx context.Context, ticket *activev1.Ticket, wait time.Duration) (*activev1.Ticket, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for latest, err := range s.watches.Watch(waiting, ticket.GetId()) {
		if err == nil {
			ticket = s.ticketOf(ctx, latest)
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
	for c, err := range s.watches.Watch(ctx, request.GetId()) {
		if err := unlessHidden(ctx, c, err); err != nil {
			return s.rpcError(ctx, err)
		}
		if err := stream.Send(s.ticketOf(ctx, c)); err != nil {
			return err
		}
	}
	return nil
}

func (s *ticketService) ListTickets(ctx context.Context, request *activev1.ListTicketsRequest) (*activev1.ListTicketsResponse, error) {
	filter := store.Filter{Method: request.GetMethod(), Key: request.GetKey(), Group: request.GetGroup()}
	filter.States = storedStates(func(state State) bool { return ticketStates[state] == request.GetState() })
	if filter.States == nil && request.GetState() != activev1.State_STATE_UNSPECIFIED {
		return nil, fault.Field("state", "is not a known state")
	}
	calls, next, err := s.list(ctx, filter, request)
	if err != nil {
		return nil, err
	}
	response := &activev1.ListTicketsResponse{NextPageToken: next}
	for _, c := range calls {
		response.Tickets = append(response.Tickets, s.ticketOf(ctx, c))
	}
	return response, nil
}

func (s *ticketService) CancelTicket(ctx context.Context, request *activev1.CancelTicketRequest) (*activev1.Ticket, error) {
	return s.edit(ctx, request.GetId(), "", func(c *call.Call, now call.Time) (*call.Call, error) {
		switch subscriber := s.methods[c.Method] == nil; {
		case (c.Once || subscriber) && !mayForce(ctx):
			return nil, fault.New(codes.PermissionDenied, "ADMIN_ONLY", "only support or an admin can cancel this %s", s.nounOf(c.Method))
		case c.State.Final():
			return c, nil
		default:
			return call.Cancel{Force: true}.Apply(c, now)
		}
	})
}

func (s *ticketService) RetryTicket(ctx context.Context, request *activev1.RetryTicketRequest) (*activev1.Ticket, error) {
	return s.edit(ctx, request.GetId(), request.GetReason(), func(c *call.Call, now call.Time) (*call.Call, error) {
		return call.Retry{Force: request.GetForce(), Resend: request.GetResend(), Delivery: !c.Once && s.methods[c.Method] == nil}.Apply(c, now)
	})
}

func (s *ticketService) edit(ctx context.Context, id, reason string, transition call.Transition) (*activev1.Ticket, error) {
	if id == "" {
		return nil, errNoID
	}
	seq, _ := call.SeqOf(id) // No call has the number zero.
	ifItHasTheID := func(c *call.Call, now call.Time) (*call.Call, error) {
		if c.ID != id {
			return nil, call.ErrNotFound
		}
		return transition(c, now)
	}
	c, err := s.change(ctx, call.Name{Seq: seq}, ifItHasTheID, actionOf(ctx, reason), 0)
	return s.answer(ctx, c, err)
}

func (s *ticketService) get(ctx context.Context, id string) (*call.Call, error) {
	if id == "" {
		return nil, errNoID
	}
	c, err := store.GetTicket(ctx, s.store, id)
	return c, unlessHidden(ctx, c, err)
}

func (s *ticketService) answer(ctx context.Context, c *call.Call, err error) (*activev1.Ticket, error) {
	if err != nil {
		return nil, s.rpcError(ctx, err)
	}
	return s.ticketOf(ctx, c), nil
}
