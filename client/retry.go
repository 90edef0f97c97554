package client

import (
	"context"
	"math/rand/v2"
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

// patience is how long an outage is ridden out.
//
// gRPC's own retry policy would not do: it counts tries rather than time, stops
// once a header has arrived, and cannot tell an unsent request from a lost answer.
type patience time.Duration

// singleTry is the option of a call whose caller does the repeating.
type singleTry struct{ grpc.EmptyCallOption }

// intercept tries a unary call until it is answered, or may not be tried again.
func (p patience) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	for _, option := range options {
		if _, single := option.(singleTry); single {
			return invoke(ctx, method, request, reply, conn, options...)
		}
	}
	full, down := outage{patience: p}, outage{patience: p}
	for {
		var reached peer.Peer
		err := invoke(ctx, method, request, reply, conn, append([]grpc.CallOption{grpc.Peer(&reached)}, options...)...)
		if err == nil || !mayRepeat(method, reached.Addr != nil, err) {
			return err
		}
		trouble := &down
		if status.Code(err) == codes.ResourceExhausted {
			// The server is up, so this wait must not use up the patience for a restart.
			trouble, down = &full, outage{patience: p}
		}
		if err := trouble.wait(ctx, err); err != nil {
			return err
		}
	}
}

// mayRepeat reports whether another try could succeed and can do no harm.
func mayRepeat(method string, sent bool, err error) bool {
	switch status.Code(err) {
	case codes.Unavailable:
		return !sent || idempotent(method)
	case codes.ResourceExhausted:
		// A full queue stored nothing and names a pause. An oversized message
		// gets the same code without one.
		_, later := fault.Pause(err)
		return later
	default:
		return false
	}
}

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

// An outage is a run of failed tries.
type outage struct {
	patience patience
	end      time.Time // Zero until the first failure.
	backoff  time.Duration
}

// wait pauses before the next try. If there is to be none, it returns the error
// for the caller.
func (o *outage) wait(ctx context.Context, cause error) error {
	if o.end.IsZero() {
		o.end = time.Now().Add(time.Duration(o.patience))
	}
	o.backoff = min(max(2*o.backoff, firstPause), longestPause)
	asked, _ := fault.Pause(cause)
	// Jitter keeps callers that were refused together from returning together.
	pause := max(asked, o.backoff) + rand.N(o.backoff/2)
	if pause > time.Until(o.end) {
		return cause
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return status.Errorf(status.FromContextError(ctx.Err()).Code(), "%v while retrying after: %s", ctx.Err(), status.Convert(cause).Message())
	}
}
