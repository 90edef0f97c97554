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
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

// Why a handler is asked to stop. It can read them with context.Cause.
var (
	errCancelled  = errors.New("the call was cancelled")
	errReleased   = errors.New("the server is shutting down")
	errLeaseLost  = errors.New("the server could not renew its lease")
	errSuperseded = errors.New("the attempt is no longer the running one")
)

// ErrDeferred is what a handler returns to say that the answer comes later.
var ErrDeferred = errors.New("the handler deferred its answer, which needs a once method and a callback timeout")

// Attempt is one run of a call in this process.
type Attempt struct {
	Call *call.Call // The call as it was claimed.

	queue   *Queue
	started time.Time
	span    trace.Span
	cancel  context.CancelCauseFunc // It is set before the attempt is shared.

	result *anypb.Any // It belongs to the worker.
	why    trouble    // It is set before the attempt's end is sent to the store.

	pulse  atomic.Pointer[pool.Pulse] // It is set before the handler runs.
	latest atomic.Pointer[call.Call]  // The call as the last commit that touched it found or left it.
	note   atomic.Pointer[string]
	cause  atomic.Pointer[error] // The first reason to stop.
	ended  atomic.Bool           // Its end is on the way to the store.
}

// Heartbeat tells the watchdog that the handler is alive, and keeps a note that is not empty.
func (a *Attempt) Heartbeat(note string) {
	if pulse := a.pulse.Load(); pulse != nil {
		pulse.Beat()
	}
	if note != "" {
		note = text.Clip(note, text.MaxNote)
		a.note.Store(&note)
	}
}

// heardFromOutside passes on a heartbeat that has reached the attempt through the store.
func (a *Attempt) heardFromOutside(before, after *call.Call) {
	if after.Progress == before.Progress {
		a.Heartbeat("") // The handler may have a later note.
	} else {
		a.Heartbeat(after.Progress)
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
func (q *Queue) start(c *call.Call) {
	method := q.methods[c.Method]
	a := &Attempt{Call: c, queue: q, started: time.Now(), span: q.startSpan(c), cancel: func(error) {}}
	a.latest.Store(c)
	task := pool.Task{
		Name: c.ID, Timeout: method.Timeout, HeartbeatTimeout: method.HeartbeatTimeout,
		Run: func(ctx context.Context, pulse *pool.Pulse) (err error) {
			a.pulse.Store(pulse)
			if c.Attempts == 1 {
				method.waitSeconds.Observe(max(q.store.Now().Sub(c.WaitingSince()), 0).Seconds())
			}
			if a.result, err = method.Handle(trace.ContextWithSpan(ctx, a.span), a); err == nil {
				return nil
			}
			// The error's methods are the handler's code too, and may panic or hang.
			if method.Patience > 0 && errors.Is(err, ErrDeferred) {
				return ErrDeferred
			}
			return cmp.Or(status.Convert(err).Err(), errors.New(err.Error()))
		},
		Done: a.finish,
	}
	method.running.Add(1)
	if !q.attempts.add(a, func() { a.cancel = q.pool.Start(c.Worker(), task) }) {
		a.finish(pool.Report{Ending: pool.Evicted})
	}
}

// signalSkew is how long after a handler's process this one may learn of a signal
// that was sent to both. It is less than the grace that follows a drain.
const signalSkew = 250 * time.Millisecond

// finish takes the pool's report. If the handler's process failed, a shutdown
// that has not been noticed yet may be the cause, so the verdict waits a moment.
func (a *Attempt) finish(ending pool.Report) {
	method := a.queue.methods[a.Call.Method]
	method.running.Add(-1)
	method.runSeconds.Observe(time.Since(a.started).Seconds())
	if fault.IsProcessFailure(ending.Err) && a.cause.Load() == nil && !a.queue.stopping.Load() {
		time.AfterFunc(signalSkew, func() { a.conclude(ending) })
		return
	}
	a.conclude(ending)
}

// conclude has the attempt's end stored, however long that takes.
func (a *Attempt) conclude(ending pool.Report) {
	q := a.queue
	if q.attempts.of(a.Call.Seq) != a {
		// The store has another end for it, such as an answer that came from outside.
		a.span.End()
		q.inbox.requestPoll() // Its worker is free.
		return
	}
	end := a.judge(ending)
	end.Progress = a.progress()
	a.ended.Store(true)
	a.why = troubleOf(ending, end)
	q.pace(a.Call, end, a.why)
	if end.Next != call.Succeeded && end.Next != call.Awaiting {
		report(a.Logger(), end, q.methods[a.Call.Method].pacer.active())
	}
	endSpan(a.span, end)
	a.storeEnd(end, func(err error) {
		if !errors.Is(err, store.ErrRefused) {
			q.attempts.remove(a)
			return
		}
		// Left to the reconciler, the call would run again at no cost, and so for ever.
		refusal := q.failed(a.Call, activev1.Outcome_OUTCOME_ERROR, codes.Internal, "the store refused the attempt's outcome")
		a.storeEnd(refusal, func(error) { q.attempts.remove(a) })
	})
}

func (a *Attempt) storeEnd(end call.End, done func(error)) {
	r := a.edit(func(c *call.Call, now call.Time) *call.Call { return c.Ended(end, now) })
	r.bytes += len(end.Result.GetValue()) + len(end.Stack)
	r.insistent = true
	r.done = func(answer plan.Answer) {
		c := answer.Call
		storedEarlier := r.inDoubt && !answer.Changed && c != nil && a.endedHere(c)
		if a.why != "" && (answer.Changed || storedEarlier) {
			a.queue.metrics.errors.WithLabelValues(c.Method, string(a.why)).Inc()
		}
		if storedEarlier {
			a.queue.count(c, a.Call.Attempts)
			if c.Attempts == a.Call.Attempts {
				a.queue.metrics.finished(c)
			}
		}
		done(answer.Err)
	}
	a.queue.inbox.add(r)
}

// endedHere reports whether the stored call holds an end of the attempt that this
// process wrote, in a commit whose reply was lost. An answer that came through
// another replica in just that time passes for one too, and is then counted twice.
func (a *Attempt) endedHere(stored *call.Call) bool {
	mine, theirs := a.Call.Attempt(a.Call.Attempts), stored.Attempt(a.Call.Attempts)
	return theirs.GetEndTime() != nil && theirs.GetOutcome() != activev1.Outcome_OUTCOME_LOST && proto.Equal(mine.GetStartTime(), theirs.GetStartTime())
}

// edit returns a request for a change that only this attempt may make.
func (a *Attempt) edit(next func(*call.Call, call.Time) *call.Call) *request {
	r := newEdit(a.latest.Load(), whileRunning(a.Call, next))
	r.Current = true
	return r
}

// whileRunning makes a transition that is refused once the claimed attempt has ended.
func whileRunning(claimed *call.Call, next func(*call.Call, call.Time) *call.Call) call.Transition {
	return func(c *call.Call, now call.Time) (*call.Call, error) {
		if c.Claim() != claimed.Claim() {
			return nil, errSuperseded
		}
		return next(c, now), nil
	}
}

// count counts an attempt whose end the store has taken.
func (q *Queue) count(stored *call.Call, attempt int32) {
	outcome := stored.Attempt(attempt).GetOutcome()
	if outcome == activev1.Outcome_OUTCOME_SUCCEEDED {
		q.succeeded.Add(1)
	}
	q.metrics.ended(stored, outcome)
}
