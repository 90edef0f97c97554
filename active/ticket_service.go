package active

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/queue"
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
	call, err := s.get(ctx, request.GetId())
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = min(wait, left-min(left/4, replyTime))
	}
	if err == nil && wait > 0 && !call.State.Final() {
		call, err = s.await(ctx, call, wait)
	}
	return s.answer(ctx, call, err)
}

// await returns the call once it is final, or as it stands after the wait.
func (s *ticketService) await(ctx context.Context, call *store.Call, wait time.Duration) (*store.Call, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for latest, err := range s.queue.Watch(waiting, call.ID) {
		if err == nil {
			call = latest
		} else if waiting.Err() == nil {
			return nil, err
		}
	}
	return call, ctx.Err()
}

func (s *ticketService) WatchTicket(request *activev1.WatchTicketRequest, stream grpc.ServerStreamingServer[activev1.Ticket]) error {
	if request.GetId() == "" {
		return errNoID
	}
	ctx := stream.Context()
	for call, err := range s.queue.Watch(ctx, request.GetId()) {
		if err != nil {
			return s.rpcError(ctx, err)
		}
		if err := stream.Send(ticketOf(ctx, call)); err != nil {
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
	for _, call := range calls {
		response.Tickets = append(response.Tickets, ticketOf(ctx, call))
	}
	return response, nil
}

func (s *ticketService) CancelTicket(ctx context.Context, request *activev1.CancelTicketRequest) (*activev1.Ticket, error) {
	return s.edit(ctx, request.GetId(), func(call *store.Call, now store.Time) (*store.Call, error) {
		if call.Once && restricted(ctx) {
			return nil, fault.New(codes.PermissionDenied, "ADMIN_ONLY", "only an admin can cancel a ticket of %s", call.Method)
		}
		return call.Cancelled(now), nil
	})
}

func (s *ticketService) RetryTicket(ctx context.Context, request *activev1.RetryTicketRequest) (*activev1.Ticket, error) {
	return s.edit(ctx, request.GetId(), func(call *store.Call, now store.Time) (*store.Call, error) {
		var obstacle string
		switch call.State {
		case store.Queued:
			obstacle = "is queued already"
		case store.Running:
			obstacle = "is running"
		case store.Succeeded:
			obstacle = "has succeeded"
		case store.Rejected:
			obstacle = "was rejected, and only force reopens it"
		case store.Cancelled:
			obstacle = "was cancelled, and only force reopens it"
		}
		forced := request.GetForce() && call.State.Final() && call.State != store.Succeeded
		if obstacle != "" && !forced {
			return nil, fault.New(codes.FailedPrecondition, "NOT_RETRYABLE", "the call %s", obstacle)
		}
		return call.Retried(now), nil
	})
}

func (s *ticketService) edit(ctx context.Context, id string, transition queue.Transition) (*activev1.Ticket, error) {
	call, err := s.get(ctx, id)
	if err == nil {
		call, err = s.queue.Edit(ctx, call, transition)
	}
	return s.answer(ctx, call, err)
}

func (s *ticketService) get(ctx context.Context, id string) (*store.Call, error) {
	if id == "" {
		return nil, errNoID
	}
	return s.queue.Get(ctx, id)
}

func (s *ticketService) answer(ctx context.Context, call *store.Call, err error) (*activev1.Ticket, error) {
	if err != nil {
		return nil, s.rpcError(ctx, err)
	}
	return ticketOf(ctx, call), nil
}
