package run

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
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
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

	runner  *Runner
	backend *backend
	retry   bool
	started time.Time
	span    trace.Span
	cancel  context.CancelCauseFunc // It is set before the attempt is shared.

	result *anypb.Any      // It belongs to the worker.
	why    telemetry.Cause // It is set before the attempt's end is sent to the store.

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
	return telemetry.Logger(a.runner.config.Logger, a.Call, a.span.SpanContext())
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
func (r *Runner) start(c *call.Call, from plan.Lane) {
	b := r.offered.backends[c.At()]
	a := &Attempt{Call: c, runner: r, backend: b, retry: from.Kind.Retry(), started: time.Now(), span: telemetry.StartSpan(r.config.Tracer, c), cancel: func(error) {}}
	a.latest.Store(c)
	task := pool.Task{
		Name: c.ID, Timeout: b.Timeout, HeartbeatTimeout: b.HeartbeatTimeout,
		Run: func(ctx context.Context, pulse *pool.Pulse) (err error) {
			a.pulse.Store(pulse)
			if c.Attempts == 1 {
				b.metrics.Waited(r.config.Store.Now().Sub(c.WaitingSince()))
			}
			if a.result, err = b.method.Handle(trace.ContextWithSpan(ctx, a.span), a); err == nil {
				return nil
			}
			// The error's methods are the handler's code too, and may panic or hang.
			if b.CallbackTimeout > 0 && errors.Is(err, ErrDeferred) {
				return ErrDeferred
			}
			return cmp.Or(status.Convert(err).Err(), errors.New(err.Error()))
		},
		Done: a.finish,
	}
	a.hold(1)
	if b.pacing.Load() {
		r.pollAfter(time.Millisecond) // The pacer then says when the next may start.
	}
	if !r.attempts.add(a, func() { a.cancel = r.config.Pool.Start(c.Worker(), task) }) {
		a.finish(pool.Report{Ending: pool.Evicted})
	}
}

// signalSkew is how long after a handler's process this one may learn of a signal
// that was sent to both. It is less than the grace that follows a drain.
const signalSkew = 250 * time.Millisecond

// finish takes the pool's report. If the handler's process failed, a shutdown
// that has not been noticed yet may be the cause, so the verdict waits a moment.
func (a *Attempt) finish(ending pool.Report) {
	a.hold(-1)
	a.backend.metrics.Ran(time.Since(a.started))
	if fault.IsProcessFailure(ending.Err) && a.cause.Load() == nil && !a.runner.stopping.Load() {
		time.AfterFunc(signalSkew, func() { a.conclude(ending) })
		return
	}
	a.conclude(ending)
}

// conclude has the attempt's end stored, however long that takes.
func (a *Attempt) conclude(ending pool.Report) {
	r := a.runner
	if r.attempts.of(a.Call.Seq) != a {
		// The store has another end for it, such as an answer that came from outside.
		a.span.End()
		r.config.Inbox.Poll() // Its worker is free.
		return
	}
	end := a.judge(ending)
	end.Progress = a.progress()
	a.ended.Store(true)
	a.why = causeOf(ending.Err, end)
	if a.why != "" || end.Next == call.Succeeded || end.Next == call.Awaiting { // Otherwise this process has stopped it.
		a.pace(outcomeOf(a.why), end.Failure.GetMessage())
	}
	if end.Next != call.Succeeded && end.Next != call.Awaiting {
		telemetry.LogEnd(a.Logger(), end, a.backend.pacing.Load())
	}
	telemetry.EndSpan(a.span, end)
	a.storeEnd(end, func(err error) {
		if !errors.Is(err, store.ErrRefused) {
			r.forget(a)
			return
		}
		// Left to the reconciler, the call would run again at no cost, and so for ever.
		refusal := r.failed(a.Call, call.Failure{Outcome: activev1.Outcome_OUTCOME_ERROR, Code: codes.Internal, Message: "the store refused the attempt's outcome"})
		a.storeEnd(refusal, func(error) { r.forget(a) })
	})
}

func (a *Attempt) storeEnd(end call.End, done func(error)) {
	r, request := a.runner, a.edit(func(c *call.Call, now call.Time) *call.Call { return c.Ended(end, now) })
	request.Bytes += len(end.Result.GetValue()) + len(end.Stack)
	request.MustPersist = true
	request.Done = func(answer plan.Answer) {
		c := answer.Call
		storedEarlier := request.InDoubt() && !answer.Changed && c != nil && a.endedHere(c)
		if a.why != "" && (answer.Changed || storedEarlier) {
			r.config.Metrics.Failed(a.Call.At(), a.why)
		}
		if storedEarlier {
			r.count(c, a.Call.Attempts)
			if c.Attempts == a.Call.Attempts {
				r.config.Metrics.Finished(c)
			}
		}
		done(answer.Err)
	}
	r.config.Inbox.Add(request)
}

// endedHere reports whether the stored call holds an end of the attempt that this
// process wrote, in a commit whose reply was lost. An answer that came through
// another replica in just that time passes for one too, and is then counted twice.
func (a *Attempt) endedHere(stored *call.Call) bool {
	mine, theirs := a.Call.Attempt(a.Call.Attempts), stored.Attempt(a.Call.Attempts)
	return theirs.GetEndTime() != nil && theirs.GetOutcome() != activev1.Outcome_OUTCOME_LOST && proto.Equal(mine.GetStartTime(), theirs.GetStartTime())
}

// edit returns a request for a change that only this attempt may make.
func (a *Attempt) edit(next func(*call.Call, call.Time) *call.Call) *commit.Request {
	known := a.latest.Load()
	transition := func(c *call.Call, now call.Time) (*call.Call, error) {
		if c.Claim() != a.Call.Claim() {
			return nil, errSuperseded
		}
		return next(c, now), nil
	}
	return &commit.Request{Edit: plan.Edit{Name: known.Name(), Transition: transition, Known: known}, Bytes: known.Size()}
}

// count counts an attempt whose end the store has taken.
func (r *Runner) count(stored *call.Call, attempt int32) {
	ended := stored.Attempt(attempt)
	outcome := ended.GetOutcome()
	if ended.GetUndo() && ended.GetFailure() != nil && stored.AtUndo() {
		r.config.Metrics.UndoFailures(stored.At()).Inc()
	}
	if outcome == activev1.Outcome_OUTCOME_SUCCEEDED {
		r.succeeded.Add(1)
	}
	r.config.Metrics.Ended(stored.Method, outcome)
}
