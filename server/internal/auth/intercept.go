package auth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

var (
	errNoToken   = fault.New(codes.Unauthenticated, "BAD_TOKEN", `this server needs the header "authorization: Bearer TOKEN"`)
	errUnknown   = fault.New(codes.Unauthenticated, "BAD_TOKEN", "this server does not know that token")
	errWithdrawn = fault.New(codes.Unauthenticated, "BAD_TOKEN", "the token was removed, or lost its role, while this request was open")
	// The token is still good, so this has the code at which clients ask again.
	errOtherBackends = fault.New(codes.Unavailable, "TOKEN_CHANGED", "the token's backends changed while this request was open: send it again")
)

// isProbe reports whether a method is a health check, which needs no token.
func isProbe(method string) bool { return strings.HasPrefix(method, "/grpc.health.v1.Health/") }

// isLongPoll reports whether a unary method lets its caller ask for a wait.
func isLongPoll(method string) bool {
	return method == activev1.TicketService_GetTicket_FullMethodName || method == ordersv1.OrderService_ListOrderEvents_FullMethodName ||
		method == ordersv1.OrderService_FetchWork_FullMethodName
}

// Bearer returns the token in the value of an authorization header.
func Bearer(authorization string) (secret string, ok bool) {
	scheme, secret, ok := strings.Cut(authorization, " ")
	return secret, ok && strings.EqualFold(scheme, "Bearer")
}

// InterceptUnary is a [grpc.UnaryServerInterceptor]. Only a long poll takes a lock.
func (t *Tokens) InterceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if isProbe(info.FullMethod) {
		return next(ctx, request)
	}
	caller, err := t.authorize(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	if fetch, ok := request.(*ordersv1.FetchWorkRequest); ok && caller.backends != nil && !slices.Contains(caller.backends, fetch.GetBackend()) {
		return nil, fault.New(codes.PermissionDenied, "WRONG_BACKEND", "this token fetches only the work of %s", strings.Join(caller.backends, " and "))
	}
	ctx = caller.actIn(ctx)
	if !isLongPoll(info.FullMethod) {
		return next(ctx, request)
	}
	var reply any
	err = t.whileAllowed(ctx, caller, info.FullMethod, func(ctx context.Context) (err error) {
		reply, err = next(ctx, request)
		return err
	})
	return reply, err
}

// InterceptStream is a [grpc.StreamServerInterceptor].
func (t *Tokens) InterceptStream(servant any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	if isProbe(info.FullMethod) {
		return next(servant, stream)
	}
	caller, err := t.authorize(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	return t.whileAllowed(caller.actIn(stream.Context()), caller, info.FullMethod, func(ctx context.Context) error {
		return next(servant, authorizedStream{stream, ctx})
	})
}

// Screen refuses a unary call by its token, so that its request need not be read.
// [Tokens.InterceptUnary] checks again, since the token may be gone when the request arrives.
func (t *Tokens) Screen(ctx context.Context) (err error) {
	if method, _ := grpc.Method(ctx); !isProbe(method) {
		_, err = t.authorize(ctx, method)
	}
	return err
}

// authorize returns who makes a call, or its refusal.
func (t *Tokens) authorize(ctx context.Context, method string) (*Caller, error) {
	headers := metadata.ValueFromIncomingContext(ctx, "authorization")
	if len(headers) == 0 {
		return nil, errNoToken
	}
	secret, ok := Bearer(headers[0])
	if !ok {
		return nil, errNoToken
	}
	caller := t.Identify(secret)
	if caller == nil {
		return nil, errUnknown
	}
	return caller, caller.Role.check(method)
}

// actIn tells the runtime whose call it serves.
func (c *Caller) actIn(ctx context.Context) context.Context {
	if c.Role != Admin {
		ctx = active.Restrict(ctx)
		if c.Role.MayForce() {
			ctx = active.AllowForce(ctx)
		}
	}
	if c.backends != nil {
		ctx = active.Confine(ctx, c.backends...)
	}
	return active.WithActor(ctx, c.Name)
}

// A waitingCall is an open stream or long poll.
type waitingCall struct {
	caller *Caller
	method string
	end    context.CancelCauseFunc
}

// whileAllowed runs an authorized call in a context that [Tokens.Replace] can end.
func (t *Tokens) whileAllowed(ctx context.Context, caller *Caller, method string, serve func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer t.track(&waitingCall{caller, method, end})()
	// A Replace between authorize and track has not seen this call.
	if err := t.recheck(caller, method); err != nil {
		return err
	}
	if err := serve(ctx); err != nil {
		return cmp.Or(endedByReplace(ctx), err)
	}
	return nil
}

// endedByReplace returns the error with which [Tokens.Replace] has ended a call, if it has.
func endedByReplace(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, errWithdrawn) || errors.Is(cause, errOtherBackends) {
		return cause
	}
	return nil
}

func (t *Tokens) track(call *waitingCall) (forget func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting == nil {
		t.waiting = map[*waitingCall]struct{}{}
	}
	t.waiting[call] = struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.waiting, call)
	}
}

type authorizedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s authorizedStream) Context() context.Context { return s.ctx }

// SendMsg also stops a handler that does not watch its context, as that of reflection.
func (s authorizedStream) SendMsg(reply any) error {
	if err := endedByReplace(s.ctx); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(reply)
}
