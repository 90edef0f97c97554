package client

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

const (
	firstPause   = 25 * time.Millisecond
	longestPause = time.Second
)

// singleTry is the option of a call whose caller does the repeating.
type singleTry struct{ grpc.EmptyCallOption }

// withRetries tries each unary call until it is answered, or may not be tried again.
//
// gRPC's own retry policy would not do: it counts tries rather than time, stops
// once a header has arrived, and cannot tell an unsent request from a lost answer.
func withRetries(patience time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if slices.Contains(options, grpc.CallOption(singleTry{})) {
			return fault.InWords(invoke(ctx, method, request, reply, conn, options...))
		}
		whileFull, whileDown := retrier{patience: patience}, retrier{patience: patience}
		for {
			var reached peer.Peer
			err := invoke(ctx, method, request, reply, conn, append([]grpc.CallOption{grpc.Peer(&reached)}, options...)...)
			switch unsent := reached.Addr == nil; {
			case noRoom(err):
				whileDown.reset() // The server is up, so this wait must not use up the patience for a restart.
				err = whileFull.wait(ctx, err)
			case status.Code(err) == codes.Unavailable && (unsent || idempotent(method)):
				err = whileDown.wait(ctx, err)
			default:
				return fault.InWords(err)
			}
			if err != nil {
				return err
			}
		}
	}
}

// noRoom reports whether the server stored nothing because its queue is full. It then
// names a pause, while an oversized message gets the same code without one.
func noRoom(err error) bool {
	_, later := fault.Pause(err)
	return later && status.Code(err) == codes.ResourceExhausted
}

// temporary reports whether another try could succeed.
func temporary(err error) bool { return noRoom(err) || status.Code(err) == codes.Unavailable }

// idempotent reports whether two calls of a method do no more than one.
func idempotent(method string) bool {
	// The contract cannot say so of a lookup, since each makes a ticket. But it
	// changes no order, and a ticket that nobody reads expires.
	if method == ordersv1.OrderService_FindOrderDetails_FullMethodName {
		return true
	}
	name := protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", "."))
	descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if err != nil {
		return false
	}
	options, _ := descriptor.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
}

// A retrier spaces out a run of failed tries, and ends it once the patience is used up.
type retrier struct {
	patience time.Duration
	end      time.Time // Zero until the first failure.
	backoff  time.Duration
}

// reset gives the next failure the whole patience again.
func (r *retrier) reset() { *r = retrier{patience: r.patience} }

// wait pauses before the next try. If there is to be none, it returns the error
// for the caller.
func (r *retrier) wait(ctx context.Context, cause error) error {
	if r.end.IsZero() {
		r.end = time.Now().Add(r.patience)
	}
	r.backoff = min(max(2*r.backoff, firstPause), longestPause)
	asked, _ := fault.Pause(cause)
	// Jitter keeps callers that were refused together from returning together.
	pause := max(asked, r.backoff) + rand.N(r.backoff/2)
	if pause > time.Until(r.end) {
		return cause
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return status.Errorf(status.FromContextError(ctx.Err()).Code(), "%v while retrying after: %s", ctx.Err(), status.Convert(cause).Message())
	}
}
