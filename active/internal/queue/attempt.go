package queue

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/text"
)

// Why a handler is asked to stop. It can read them with context.Cause.
var (
	errCancelled  = errors.New("the call was cancelled")
	errReleased   = errors.New("the server is shutting down")
	errLeaseLost  = errors.New("the server could not renew its lease")
	errSuperseded = errors.New("the attempt is no longer the running one")
)

// Attempt is one run of a call in this process.
type Attempt struct {
	Call *store.Call // as it was claimed

	queue   *Queue
	started time.Time
	span    trace.Span
	latest  *store.Call             // the loop's
	cancel  context.CancelCauseFunc // set before the attempt is shared

	pulse  *pool.Pulse // set before the handler runs
	result *anypb.Any  // the worker's
	note   atomic.Pointer[string]
	cause  atomic.Pointer[error] // the first reason to stop
}

// Heartbeat tells the watchdog that the handler is alive, and keeps a note that is not empty.
func (a *Attempt) Heartbeat(note string) {
	a.pulse.Beat()
	if note != "" {
		note = text.Clip(note, text.MaxNote)
		a.note.Store(&note)
	}
}

// Logger returns a logger whose lines name the attempt.
func (a *Attempt) Logger() *slog.Logger {
	return logger(a.queue.config.Logger, a.Call, a.span.SpanContext())
}

func (a *Attempt) progress() string {
	if note := a.note.Load(); note != nil {
		return *note
	}
	return ""
}

func (a *Attempt) interrupt(cause error) {
	a.cause.CompareAndSwap(nil, &cause)
	a.cancel(cause)
}

// start runs a claimed call on the worker that the claim names.
func (q *Queue) start(call *store.Call) {
	method := q.methods[call.Method]
	a := &Attempt{Call: call, queue: q, started: time.Now(), span: q.startSpan(call), latest: call, cancel: func(error) {}}
	task := pool.Task{
		Name: call.ID, Timeout: method.Timeout, HeartbeatTimeout: method.HeartbeatTimeout,
		Run: func(ctx context.Context, pulse *pool.Pulse) (err error) {
			a.pulse = pulse
			q.metrics.started(call, q.store.Now())
			if a.result, err = method.Handle(trace.ContextWithSpan(ctx, a.span), a); err == nil {
				return nil
			}
			// The error's methods are the handler's code too, and may panic or hang.
			return cmp.Or(status.Convert(err).Err(), errors.New(err.Error()))
		},
		Done: a.finish,
	}
	if !q.attempts.add(a, func() { a.cancel = q.pool.Start(call.Worker(), task) }) {
		a.finish(pool.Report{Ending: pool.Evicted})
	}
}

// finish has the attempt's end stored, however long that takes.
func (a *Attempt) finish(report pool.Report) {
	q, end := a.queue, a.judge(report)
	end.Progress = a.progress()
	q.metrics.ran(a.Call, time.Since(a.started))
	if end.Next == store.Succeeded {
		q.succeeded.Add(1)
		q.metrics.ended(a.Call, end.Outcome)
	} else {
		q.report(a.Call, end, a.Logger())
	}
	endSpan(a.span, end)
	a.storeEnd(end, func(_ *store.Call, err error) {
		if !errors.Is(err, store.ErrRefused) {
			q.attempts.remove(a)
			return
		}
		// Left to the audit, the call would run again at no cost, and so for ever.
		refusal := q.failed(a.Call, activev1.Outcome_OUTCOME_ERROR, codes.Internal, "the store refused the attempt's outcome")
		a.storeEnd(refusal, func(*store.Call, error) { q.attempts.remove(a) })
	})
}

func (a *Attempt) storeEnd(end store.End, done func(*store.Call, error)) {
	a.queue.inbox.addEdits(&edit{
		base: a.Call, transition: ending(a.Call.Attempts, end), bytes: len(end.Result.GetValue()), insistent: true, done: done,
	})
}
