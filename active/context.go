package active

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/run"
)

// Attempt identifies one run of a handler.
type Attempt struct {
	// TicketID is the same on every attempt of a call.
	TicketID string
	// WorkID is what to deduplicate by. For a once method it stays the same even if a restore loses the
	// call and its caller repeats it, and changes only when the call is reopened after it was rejected.
	// Each step has its own, and so has its undoing. For any other method it is the ticket id.
	WorkID string
	// Number counts from 1.
	Number int
	// Accepted is when the call was stored.
	Accepted time.Time
	// Amendments counts the times that [Runtime.Amend] has replaced the request.
	Amendments int
	// Backend names the backend that the attempt is for; see [Runtime.Route].
	Backend string
	// Steps says which step the attempt is to do or undo. It is nil if the call has none.
	Steps *Steps
}

// ErrDeferred is what the handler of a once method returns to say that the answer
// comes later, by [Runtime.Complete]. The call stays running and keeps its place
// in line, but holds no worker, and outlasts the process. If neither the answer
// nor a [Runtime.Beat] comes within Config.CallbackTimeout, the attempt has
// stalled, and the call is retried.
var ErrDeferred = run.ErrDeferred

// Current returns the attempt that ctx belongs to. It is zero outside the
// handler of an active method.
func Current(ctx context.Context) Attempt {
	if h := handlingOf(ctx); h != nil {
		c := h.Call
		return Attempt{
			TicketID: c.ID, WorkID: h.workID, Number: int(c.Attempts), Accepted: c.AcceptTime().Std(),
			Amendments: int(c.Amendments), Backend: c.Backend, Steps: stepsOf(c, h.identity),
		}
	}
	return Attempt{}
}

// Heartbeat tells the watchdog that the handler is alive. A note that is not
// empty becomes the ticket's progress. It only writes to memory, and may be
// called from any goroutine.
func Heartbeat(ctx context.Context, note string) {
	if h := handlingOf(ctx); h != nil {
		h.Heartbeat(note)
	}
}

// SetResult leaves the result that the ticket gets if the handler returns no
// error. Its type must be the one that the method's option names.
func SetResult(ctx context.Context, result proto.Message) {
	if h := handlingOf(ctx); h != nil {
		h.result.Store(&result)
	}
}

// Logger returns a logger whose lines carry the attempt's ticket, object,
// number, worker and trace. Outside a handler it is [slog.Default].
func Logger(ctx context.Context) *slog.Logger {
	if h := handlingOf(ctx); h != nil {
		return h.Logger()
	}
	return slog.Default()
}

// Restrict marks the caller of an RPC as no admin: it sees no stacks, cannot use force,
// pause the pool or set limits, and cannot cancel the tickets of once calls or of
// subscribers. Call it from an interceptor.
func Restrict(ctx context.Context) context.Context {
	return context.WithValue(ctx, restrictedKey{}, true)
}

// AllowForce lets a caller whom [Restrict] has marked use force, and cancel any ticket.
func AllowForce(ctx context.Context) context.Context {
	return context.WithValue(ctx, forceKey{}, true)
}

type (
	restrictedKey struct{}
	forceKey      struct{}
)

func mayForce(ctx context.Context) bool {
	return !restricted(ctx) || ctx.Value(forceKey{}) != nil
}

func restricted(ctx context.Context) bool {
	return ctx.Value(restrictedKey{}) != nil
}

// handling is what a handler's context holds.
type handling struct {
	*run.Attempt
	identity string // The store's.
	workID   string // It is a digest, and handlers ask for it several times.
	result   atomic.Pointer[proto.Message]
}

type handlingKey struct{}

func (r *Runtime) handling(ctx context.Context, attempt *run.Attempt) (context.Context, *handling) {
	h := &handling{Attempt: attempt, identity: r.identity()}
	h.workID = attempt.Call.WorkID(h.identity)
	return context.WithValue(ctx, handlingKey{}, h), h
}

func handlingOf(ctx context.Context) *handling {
	h, _ := ctx.Value(handlingKey{}).(*handling)
	return h
}

func (r *Runtime) identity() string { return r.settings.Load().Identity }
