package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

// A Future is the outcome of a call that the server has accepted, with a result
// of type T. It holds only the ticket's id, so it is safe for concurrent use,
// needs no closing, and can be made again in another process with [Follow].
//
// A context that ends stops the waiting, never the call. To cancel the call, use
// CancelOrder or CancelTicket.
type Future[T proto.Message] struct {
	client *Client
	id     string
}

// Follow returns the future of a ticket from any active method. T is a pointer
// to the method's result message, or proto.Message to take whichever it is.
func Follow[T proto.Message](c *Client, ticketID string) *Future[T] {
	return &Future[T]{client: c, id: ticketID}
}

// ID returns the ticket's id.
func (f *Future[T]) ID() string { return f.id }

// Poll returns the call as it stands, without waiting for it to finish.
func (f *Future[T]) Poll(ctx context.Context) (Update[T], error) {
	ticket, err := f.client.Tickets.GetTicket(ctx, &activev1.GetTicketRequest{Id: f.id})
	return Update[T]{ticket}, err
}

// Await waits for the call to finish and returns its result. The error is a
// [*CallError] if the call failed or was cancelled; GetOrder says whether an order
// was rejected or ran out of attempts. A plain NOT_FOUND means that there is no such
// ticket, as for a lookup after the server's --retention. Any other error leaves
// the outcome open, and Await can be called again.
func (f *Future[T]) Await(ctx context.Context) (result T, err error) {
	var last Update[T]
	for last, err = range f.Updates(ctx) {
		if err != nil {
			return result, err
		}
	}
	return last.Result()
}

// Updates yields the call as it stands and then as it changes, and ends after a
// final state or an error. A broken stream is resumed, on any replica, without
// repeating an update. A slow reader may miss some, but never the final one.
func (f *Future[T]) Updates(ctx context.Context) iter.Seq2[Update[T], error] {
	return func(yield func(Update[T], error) bool) {
		var last *activev1.Ticket
		retry := retrier{patience: f.client.patience}
		for {
			err := f.watch(ctx, func(update Update[T]) bool {
				retry.reset()
				if last != nil && update.Ticket.GetRevision() <= last.GetRevision() && !update.Done() {
					return true
				}
				last = update.Ticket
				return yield(update, nil) && !update.Done()
			})
			if err == nil {
				return
			}
			if temporary(err) {
				err = retry.wait(ctx, err)
			}
			if err != nil {
				yield(Update[T]{}, fault.InWords(err))
				return
			}
		}
	}
}

// watch reads one stream until more returns false, or the stream breaks.
func (f *Future[T]) watch(ctx context.Context, more func(Update[T]) bool) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stream, err := f.client.Tickets.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: f.id})
	if err != nil {
		return err
	}
	for {
		ticket, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Unavailable, "the stream ended before the ticket was final")
		}
		if err != nil || !more(Update[T]{ticket}) {
			return err
		}
	}
}

// An Update is a call at one moment.
type Update[T proto.Message] struct {
	// Ticket holds the call's state, progress and attempts.
	Ticket *activev1.Ticket
}

// ErrPending is what [Update.Result] returns for a call that has not finished.
var ErrPending = errors.New("the call has not finished")

// Done reports whether the call has succeeded, failed or been cancelled.
func (u Update[T]) Done() bool {
	switch u.Ticket.GetState() {
	case activev1.State_STATE_SUCCEEDED, activev1.State_STATE_FAILED, activev1.State_STATE_CANCELLED:
		return true
	default:
		return false
	}
}

// Result returns the result of a call that succeeded, which is nil if it left
// none. Otherwise the error is a [*CallError] or [ErrPending].
func (u Update[T]) Result() (T, error) {
	var none T
	switch {
	case !u.Done():
		return none, ErrPending
	case u.Ticket.GetState() != activev1.State_STATE_SUCCEEDED:
		return none, &CallError{u.Ticket}
	case u.Ticket.GetResult() == nil:
		return none, nil
	}
	message, err := u.Ticket.GetResult().UnmarshalNew()
	if err != nil {
		return none, fmt.Errorf("decoding the %s of ticket %s: %w", u.Ticket.GetResult().MessageName(), u.Ticket.GetId(), err)
	}
	result, ok := message.(T)
	if !ok {
		return none, fmt.Errorf("the result of ticket %s is a %T, not a %T", u.Ticket.GetId(), message, none)
	}
	return result, nil
}

// A CallError says that a call ran to its end without success. Its type sets it
// apart from a failure to reach the server, which can have the same gRPC code.
type CallError struct {
	// Ticket is the failed or cancelled call, with its attempts.
	Ticket *activev1.Ticket
}

func (e *CallError) Error() string {
	failure := e.GRPCStatus()
	return fmt.Sprintf("ticket %s ended with %s: %s", e.Ticket.GetId(), failure.Code(), failure.Message())
}

// GRPCStatus returns the call's failure, for status.Code and status.FromError.
func (e *CallError) GRPCStatus() *status.Status {
	failure := e.Ticket.GetFailure()
	return status.New(cmp.Or(codes.Code(failure.GetCode()), codes.Unknown), failure.GetMessage())
}
