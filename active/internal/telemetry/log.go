package telemetry

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/orderd/orderd/active/internal/call"
)

// Logger returns base with the attributes that identify the running attempt of a call.
func Logger(base *slog.Logger, c *call.Call, span trace.SpanContext) *slog.Logger {
	return slog.New(&attemptHandler{base.Handler(), c, span})
}

// attemptHandler formats the attempt's attributes only when a line is written. Most
// attempts log nothing, and slog's With would format them for every attempt.
type attemptHandler struct {
	slog.Handler
	call *call.Call
	span trace.SpanContext
}

func (h *attemptHandler) Handle(ctx context.Context, record slog.Record) error {
	return h.WithAttrs(nil).Handle(ctx, record)
}

func (h *attemptHandler) WithGroup(name string) slog.Handler { return h.WithAttrs(nil).WithGroup(name) }

func (h *attemptHandler) WithAttrs(more []slog.Attr) slog.Handler {
	attrs := []slog.Attr{
		slog.String("method", h.call.Method),
		slog.String("ticket", h.call.ID),
		slog.String("object", h.call.Key),
		slog.Int("attempt", int(h.call.Attempts)),
		slog.Int64("worker", h.call.Worker()),
	}
	if attempt := h.call.Attempt(h.call.Attempts); attempt.GetStep() != "" {
		attrs = append(attrs, slog.String("step", attempt.GetStep()), slog.Bool("undo", attempt.GetUndo()))
	}
	if h.span.IsValid() {
		attrs = append(attrs, slog.String("trace", h.span.TraceID().String()))
	}
	return h.Handler.WithAttrs(append(attrs, more...))
}

// LogEnd logs an attempt that did not succeed. While the method is paced, a retry is logged
// at debug level, since the line "pacing starts" has already reported the failures.
func LogEnd(log *slog.Logger, end call.End, paced bool) {
	outcome, reason := slog.String("outcome", outcomeNames[end.Outcome]), slog.String("reason", end.Failure.GetMessage())
	switch end.Next {
	case call.Retrying:
		level := slog.LevelWarn
		if paced {
			level = slog.LevelDebug
		}
		log.Log(context.Background(), level, "attempt failed", outcome, reason, "retry_in", end.Pause)
	case call.Exhausted:
		log.Error("call failed: its attempts ran out", outcome, reason)
	case call.Rejected:
		if end.Pause > 0 { // Only an undoing may be retried after a rejection.
			log.Warn("undoing rejected", outcome)
		} else {
			log.Info("call rejected", outcome)
		}
		log.Debug("the reason of a rejection, which erasure cannot remove from a log", reason)
	default:
		log.Info("attempt stopped", outcome)
	}
}
