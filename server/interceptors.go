package server

import (
	"context"
	"log/slog"
	"runtime/debug"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/server/internal/auth"
)

// chain is the interceptors of both kinds of call, outermost first.
type chain struct {
	unary  []grpc.UnaryServerInterceptor
	stream []grpc.StreamServerInterceptor
}

// newChain puts metrics and logging outside, so that they see refusals and panics.
func newChain(metrics *grpcprom.ServerMetrics, log *slog.Logger, tokens *auth.Tokens) chain {
	var c chain
	c.add(metrics.UnaryServerInterceptor(), metrics.StreamServerInterceptor())

	// The middleware builds its fields before it learns that nobody wants them.
	wanted := func(ctx context.Context, _ interceptors.CallMeta) bool { return log.Enabled(ctx, slog.LevelInfo) }
	logger := logging.LoggerFunc(func(ctx context.Context, level logging.Level, msg string, fields ...any) {
		log.Log(ctx, slog.Level(level), msg, fields...)
	})
	options := []logging.Option{
		logging.WithLogOnEvents(logging.FinishCall),
		logging.WithLevels(callLevel),
		logging.WithDisableLoggingFields(logging.SystemTag[0], logging.ComponentFieldKey, logging.MethodTypeFieldKey),
	}
	c.addIf(wanted, logging.UnaryServerInterceptor(logger, options...), logging.StreamServerInterceptor(logger, options...))

	if tokens != nil {
		c.add(tokens.InterceptUnary, tokens.InterceptStream)
	}

	onPanic := recovery.WithRecoveryHandlerContext(func(ctx context.Context, value any) error {
		method, _ := grpc.Method(ctx)
		log.ErrorContext(ctx, "call panicked", "method", method, "panic", value, "stack", string(debug.Stack()))
		return fault.New(codes.Internal, "INTERNAL", "internal error; the server's log has the cause")
	})
	c.add(recovery.UnaryServerInterceptor(onPanic), recovery.StreamServerInterceptor(onPanic))
	return c
}

func (c *chain) add(unary grpc.UnaryServerInterceptor, stream grpc.StreamServerInterceptor) {
	c.unary, c.stream = append(c.unary, unary), append(c.stream, stream)
}

func (c *chain) addIf(match func(context.Context, interceptors.CallMeta) bool, unary grpc.UnaryServerInterceptor, stream grpc.StreamServerInterceptor) {
	matcher := selector.MatchFunc(match)
	c.add(selector.UnaryServerInterceptor(unary, matcher), selector.StreamServerInterceptor(stream, matcher))
}

// callLevel never goes above info: a fault of the server's own is logged where
// it happens, with its cause.
func callLevel(code codes.Code) logging.Level {
	if code == codes.OK || code == codes.Canceled {
		return logging.LevelDebug
	}
	return logging.LevelInfo
}
