// Package logqueue keeps a log from holding up the program that writes it.
//
// A write to a pipe that nobody reads blocks for ever, and slog's handlers write
// under a lock, so every goroutine that logs would stop. Here lines wait in a
// bounded queue instead, and a single goroutine passes them on in order.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// capacity is how many lines may wait. Past it the oldest is dropped, since the
// latest lines tell the most about why a program stopped.
const capacity = 4096

// Handler is a [slog.Handler] that never waits for the one behind it.
type Handler struct {
	next  slog.Handler
	queue *queue // shared with the handlers derived from this one
}

// Wrap puts a queue in front of next. If next has one already it is returned as
// it is, so that all of a log's dropped lines are counted in one place.
func Wrap(next slog.Handler) *Handler {
	if queued, ok := next.(*Handler); ok {
		return queued
	}
	return &Handler{next: next, queue: &queue{root: next}}
}

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Handler{next: h.next.WithAttrs(attrs), queue: h.queue}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{next: h.next.WithGroup(name), queue: h.queue}
}

// Handle queues a record. Of ctx it keeps only the ids of the trace, because a
// call's context holds on to the whole call, with its headers and its request.
func (h *Handler) Handle(ctx context.Context, record slog.Record) error {
	h.queue.push(&line{trace.SpanContextFromContext(ctx), h.next, snapshot(record)})
	return nil
}

// Dropped counts the lines that overflowed the queue or could not be written.
func (h *Handler) Dropped() int64 { return h.queue.dropped.Load() }

// Flush waits until the queue is empty, but no longer than limit.
func (h *Handler) Flush(limit time.Duration) {
	h.queue.mu.Lock()
	drained := h.queue.drained
	h.queue.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(limit):
	}
}

type line struct {
	span    trace.SpanContext
	handler slog.Handler
	record  slog.Record
}

type queue struct {
	root      slog.Handler
	dropped   atomic.Int64
	announced int64 // how many of the dropped lines the log has been told of; only drain uses it

	mu      sync.Mutex
	lines   []*line
	drained chan struct{} // closed when drain ends; nil while it is not running
}

func (q *queue) push(l *line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == capacity {
		q.shift()
		q.dropped.Add(1)
	}
	q.lines = append(q.lines, l)
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
}

// pop returns nil if no line is left, and drain must then end.
func (q *queue) pop() *line {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) > 0 {
		return q.shift()
	}
	close(q.drained)
	q.drained = nil
	return nil
}

func (q *queue) shift() *line {
	oldest := q.lines[0]
	q.lines[0], q.lines = nil, q.lines[1:]
	return oldest
}

// drain runs only while there are lines, so a Handler needs no closing.
func (q *queue) drain() {
	for l := q.pop(); l != nil; l = q.pop() {
		ctx := trace.ContextWithSpanContext(context.Background(), l.span)
		if err := l.handler.Handle(ctx, l.record); err != nil {
			q.dropped.Add(1)
		} else if dropped := q.dropped.Load(); dropped > q.announced {
			slog.New(q.root).Warn("log lines were dropped, because the log was not being read", "lines", dropped-q.announced)
			q.announced = dropped
		}
	}
}
