package active

import (
	"context"
	"errors"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/feed"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/internal/fault"
)

// outagePause is short because the next try may well reach another replica.
const outagePause = 250 * time.Millisecond

// rpcError returns the error with which the RPC in ctx is to end.
func (r *Runtime) rpcError(ctx context.Context, err error) error {
	if _, converted := status.FromError(err); converted {
		return err
	}
	return pushBack(ctx, r.statusOf(ctx, err))
}

// statusOf is the one place where errors become gRPC's. What a database says
// goes to the log, never to the caller.
func (r *Runtime) statusOf(ctx context.Context, err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, call.ErrNotFound):
		return fault.New(codes.NotFound, "TICKET_NOT_FOUND", "no such ticket: the id is wrong, or the ticket finished over %v ago and was deleted", r.config.Retention)
	case errors.Is(err, call.ErrOtherBackend):
		return fault.New(codes.PermissionDenied, "WRONG_BACKEND", "that work is another backend's: give the work_id that this one was sent")
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, commit.ErrClosed):
		return fault.New(codes.Unavailable, "SHUTTING_DOWN", "the server is shutting down")
	case errors.Is(err, feed.ErrBadCursor):
		return fault.Field("cursor", "is not one that the feed has given")
	case errors.Is(err, feed.ErrCursorExpired):
		return fault.New(codes.OutOfRange, "CURSOR_EXPIRED", "%v", err)
	case errors.Is(err, feed.ErrCursorUndone):
		return fault.New(codes.OutOfRange, "CURSOR_UNKNOWN", "%v", err)
	case errors.Is(err, store.ErrRefused):
		return fault.New(codes.Internal, "INTERNAL", "the store refused the request; the server's log says why")
	}
	// An outage is logged once, by the committer, and a crowd is no fault of the store's.
	if errors.Is(err, store.ErrCrowded) {
		return fault.Later(codes.Unavailable, "STORE_UNAVAILABLE", outagePause, "%v", err)
	} else if r.committer.Outage() == nil {
		r.config.Logger.Warn("the store failed a request", "error", err)
	}
	return fault.Later(codes.Unavailable, "STORE_UNAVAILABLE", outagePause, "the store is unavailable")
}

// refusalOf puts the reason for which a change of a call was refused into the words of its method.
func (r *Runtime) refusalOf(c *call.Call, err error) error {
	if refusal, ok := errors.AsType[*call.Refusal](err); ok {
		return fault.Unless(codes.FailedPrecondition, refusal.Reason, refusal.Override, "the %s %s", r.nounOf(c.Method), refusal.Predicate)
	}
	if errors.Is(err, call.ErrWorkUnnamed) {
		return fault.Field("work_id", "is required, since the %s has steps", r.nounOf(c.Method))
	}
	if errors.Is(err, call.ErrErased) {
		return r.erasedError(codes.FailedPrecondition, c)
	}
	return err
}

// pushBack repeats the pause that an error asks for in the trailer that gRPC's own retries read.
func pushBack(ctx context.Context, err error) error {
	if pause, asked := fault.Pause(err); asked {
		_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", strconv.FormatInt(pause.Milliseconds(), 10)))
	}
	return err
}
