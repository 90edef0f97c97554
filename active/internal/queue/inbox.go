package queue

import (
	"context"
	"slices"
	"sync"

	"github.com/orderd/orderd/active/internal/store"
)

// A batch is bounded, so that a flood makes neither one commit slow nor memory grow.
const (
	maxBatch      = 256
	maxBatchBytes = 4 << 20
)

// Transition returns the next revision of a call, or the call itself if there is
// nothing to do. It runs again whenever the call turns out to have changed.
type Transition func(*store.Call, store.Time) (*store.Call, error)

// Submit stores a new call, and returns once the commit is synced.
func (q *Queue) Submit(ctx context.Context, call *store.Call) (store.Verdict, error) {
	call.Trace = traceOf(ctx)
	a := &arrival{ctx: ctx, call: call, reply: make(reply[store.Verdict], 1)}
	q.inbox.addArrival(a)
	return a.reply.await(ctx, q.closed)
}

// Edit applies a transition to the latest revision of a call, and returns the result.
func (q *Queue) Edit(ctx context.Context, call *store.Call, transition Transition) (*store.Call, error) {
	r := make(reply[*store.Call], 1)
	q.inbox.addEdits(&edit{base: call, transition: transition, done: r.send})
	return r.await(ctx, q.closed)
}

type arrival struct {
	ctx   context.Context
	call  *store.Call
	reply reply[store.Verdict]
}

type edit struct {
	base       *store.Call // the latest revision known
	transition Transition
	bytes      int                      // that it adds to the call
	insistent  bool                     // repeated until it is stored, through any outage
	done       func(*store.Call, error) // runs in the loop; may be nil
}

func (e *edit) finish(call *store.Call, err error) {
	if e.done != nil {
		e.done(call, err)
	}
}

// reply carries one answer from the loop, which never waits for it to be read.
type reply[T any] chan answer[T]

type answer[T any] struct {
	value T
	err   error
}

func (r reply[T]) send(value T, err error) { r <- answer[T]{value, err} }

func (r reply[T]) await(ctx context.Context, closed <-chan struct{}) (none T, _ error) {
	select {
	case a := <-r:
		return a.value, a.err
	case <-ctx.Done():
		return none, ctx.Err()
	case <-closed:
		return none, ErrClosed
	}
}

// work is what wants storing.
type work struct {
	arrivals []*arrival
	edits    []*edit
	poll     bool // some stored call may have become due
}

func (w work) size() int { return len(w.arrivals) + len(w.edits) }

// inbox is where work piles up while the loop commits.
type inbox struct {
	wake signal

	mu sync.Mutex
	work
}

func (in *inbox) addArrival(a *arrival) {
	in.mu.Lock()
	in.arrivals = append(in.arrivals, a)
	in.mu.Unlock()
	in.wake.raise()
}

func (in *inbox) addEdits(edits ...*edit) {
	in.mu.Lock()
	in.edits = append(in.edits, edits...)
	in.mu.Unlock()
	in.wake.raise()
}

func (in *inbox) requestPoll() {
	in.mu.Lock()
	in.poll = true
	in.mu.Unlock()
	in.wake.raise()
}

func (in *inbox) waiting() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.size()
}

// take removes one batch's worth of work, with at most one edit of each call.
func (in *inbox) take() work {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := work{poll: in.poll}
	in.poll = false

	bytes := 0
	in.arrivals = slices.DeleteFunc(in.arrivals, func(a *arrival) bool {
		if a.ctx.Err() != nil {
			return true // its caller has left, and has been promised nothing
		}
		if len(taken.arrivals) == maxBatch || bytes > maxBatchBytes {
			return false
		}
		bytes += len(a.call.Request)
		taken.arrivals = append(taken.arrivals, a)
		return true
	})
	bytes = 0
	edited := make(map[int64]bool, min(len(in.edits), maxBatch))
	in.edits = slices.DeleteFunc(in.edits, func(e *edit) bool {
		if len(taken.edits) == maxBatch || bytes > maxBatchBytes || edited[e.base.Seq] {
			return false
		}
		bytes += e.bytes
		edited[e.base.Seq] = true
		taken.edits = append(taken.edits, e)
		return true
	})
	if in.size() > 0 {
		in.wake.raise()
	}
	return taken
}

// refuse answers with err whoever is waiting, in taken or in the inbox, and
// keeps the edits that insist.
func (in *inbox) refuse(taken work, err error) {
	in.mu.Lock()
	arrivals, edits := append(taken.arrivals, in.arrivals...), append(taken.edits, in.edits...)
	in.arrivals, in.edits = nil, nil
	in.mu.Unlock()

	for _, a := range arrivals {
		a.reply.send(store.Verdict{}, err)
	}
	in.addEdits(slices.DeleteFunc(edits, func(e *edit) bool {
		if !e.insistent {
			e.finish(nil, err)
		}
		return !e.insistent
	})...)
}
