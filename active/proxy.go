package active

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/orderd/orderd/active/internal/run"
)

// Validator is a servant that checks the requests of its active methods before
// they are stored.
type Validator interface {
	// Validate gets the full gRPC method name and the request, which it may
	// normalise in place. Its error goes to the caller: as it is if it has a gRPC
	// status, and otherwise as INVALID_ARGUMENT.
	Validate(ctx context.Context, method string, request proto.Message) error
}

// maxResult keeps a ticket within the 4 MiB that clients accept. A lookup needs over 2 MiB for an order with all its steps.
const maxResult = 3 << 20

// proxy stands in for an active method: it stores calls, and later replays them.
type proxy struct {
	*method
	runtime   *Runtime
	servant   any
	generated grpc.MethodHandler
}

// serve lets the generated handler decode the request, and then has the server's
// interceptors end in accept instead of the servant.
func (p *proxy) serve(servant any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // the signature is grpc's
	return p.generated(servant, ctx, decode, func(ctx context.Context, request any, info *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		if intercept == nil {
			return p.accept(ctx, request)
		}
		return intercept(ctx, request, info, p.accept)
	})
}

func (p *proxy) accept(ctx context.Context, request any) (any, error) {
	c, err := p.submit(ctx, request.(proto.Message))
	if err != nil {
		return nil, pushBack(ctx, p.runtime.statusOf(ctx, err))
	}
	// Only now: a client does not retry a call that got headers.
	_ = grpc.SetHeader(ctx, metadata.MD{"ticket-id": {c.ID}})
	if p.returnsTicket {
		return p.runtime.ticketOf(ctx, c), nil
	}
	return &emptypb.Empty{}, nil
}

// replay runs a stored call on the servant.
func (p *proxy) replay(ctx context.Context, attempt *run.Attempt) (*anypb.Any, error) {
	ctx, handling := p.runtime.handling(ctx, attempt)
	decode := func(request any) error {
		if err := proto.Unmarshal(attempt.Call.Request, request.(proto.Message)); err != nil {
			return status.Errorf(codes.DataLoss, "the stored request cannot be decoded: %v", err)
		}
		return nil
	}
	if _, err := p.generated(p.servant, ctx, decode, nil); err != nil {
		return nil, err
	}
	if result := handling.result.Load(); result != nil && *result != nil {
		return p.pack(*result)
	}
	return nil, nil
}

// pack fails the call for good if its result is unfit: the handler's work is
// done, and another attempt would only repeat it.
func (p *proxy) pack(result proto.Message) (*anypb.Any, error) {
	if name := proto.MessageName(result); string(name) != p.option.GetResult() {
		return nil, status.Errorf(codes.FailedPrecondition, "the handler left a %s, and the method's result is %q", name, p.option.GetResult())
	}
	packed, err := anypb.New(result)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "the handler's result cannot be stored: %v", err)
	}
	if size := len(packed.GetValue()); size > maxResult {
		return nil, status.Errorf(codes.FailedPrecondition, "the handler's result has %d bytes, and the limit is %d", size, maxResult)
	}
	return packed, nil
}
