package telemetry

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/orderd/orderd/active/internal/call"
)

// TraceOf returns the stored form of the caller's span: its W3C traceparent and
// tracestate, with a space between.
func TraceOf(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return headers["traceparent"] + " " + headers["tracestate"]
}

// CallerSpan is the inverse of TraceOf.
func CallerSpan(c *call.Call) trace.SpanContext {
	if c.Trace == "" {
		return trace.SpanContext{}
	}
	parent, state, _ := strings.Cut(c.Trace, " ")
	headers := propagation.MapCarrier{"traceparent": parent, "tracestate": state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), headers))
}

// StartSpan continues the caller's trace. Without a tracer it starts no span, and returns the caller's.
func StartSpan(tracer trace.Tracer, c *call.Call) trace.Span {
	ctx := context.Background()
	if caller := CallerSpan(c); caller.IsValid() {
		ctx = trace.ContextWithRemoteSpanContext(ctx, caller)
	}
	if tracer == nil {
		return trace.SpanFromContext(ctx)
	}
	_, span := tracer.Start(ctx, "attempt "+c.Method[1:], trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		attribute.String("orderd.ticket", c.ID),
		attribute.String("orderd.object", c.Key),
		attribute.Int("orderd.attempt", int(c.Attempts)),
		attribute.Int64("orderd.worker", c.Worker()),
	))
	return span
}

// EndSpan leaves out the reason of a rejection, since erasure cannot reach a trace.
func EndSpan(span trace.Span, end call.End) {
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("orderd.outcome", outcomeNames[end.Outcome]))
	if end.Next == call.Rejected {
		span.SetStatus(codes.Error, "rejected")
	} else if end.Failure != nil {
		span.SetStatus(codes.Error, end.Failure.GetMessage())
	}
	span.End()
}
