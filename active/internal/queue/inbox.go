package queue

import (
	"slices"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// A request is an edit or, if it has no transition, the arrival of its call.
type request struct {
	plan.Edit
	step      *plan.Step        // It is set if the arrival delivers an event.
	series    *plan.Series      // It is set if the arrival is one of several of its group from its caller.
	bytes     int               // About how many it moves to or from the store.
	insistent bool              // It is repeated until it is stored, through any outage.
	inDoubt   bool              // It has met an outage, and so may be stored already.
	gone      <-chan struct{}   // If not nil, it is closed once nobody wants the answer.
	done      func(plan.Answer) // It runs in the committer, and so must not block.
	pause     time.Duration     // How long it last waited for a busy object.
}

func newEdit(c *call.Call, transition call.Transition) *request {
	return &request{Edit: plan.Edit{Call: c, Transition: transition}, bytes: c.Size(), done: func(plan.Answer) {}}
}

func newArrival(c *call.Call) *request { return newEdit(c, nil) }

func (r *request) abandoned() bool {
	select {
	case <-r.gone:
		return true
	default:
		return false
	}
}

// work is what wants storing.
type work struct {
	edits, arrivals []*request
	poll            bool // Some stored call may have become due.
}

func (w *work) size() int { return len(w.edits) + len(w.arrivals) }

func (w *work) all() []*request { return slices.Concat(w.edits, w.arrivals) }

func (w *work) listOf(r *request) *[]*request {
	if r.Transition == nil {
		return &w.arrivals
	}
	return &w.edits
}

func (w *work) add(requests ...*request) {
	for _, r := range requests {
		list := w.listOf(r)
		*list = append(*list, r)
	}
}

// inbox is where work piles up while the committer is busy.
type inbox struct {
	wake signal

	mu   sync.Mutex
	work work
}

func (in *inbox) add(requests ...*request) {
	in.mu.Lock()
	in.work.add(requests...)
	in.mu.Unlock()
	in.wake.raise()
}

func (in *inbox) withdraw(requests ...*request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	// One caller's requests are all of one kind, and share the channel that says it has gone.
	list := in.work.listOf(requests[0])
	*list = slices.DeleteFunc(*list, func(r *request) bool { return r.gone == requests[0].gone })
}

func (in *inbox) requestPoll() {
	in.mu.Lock()
	in.work.poll = true
	in.mu.Unlock()
	in.wake.raise()
}

func (in *inbox) waiting() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.work.size()
}

// take removes one batch's worth of work, and reports whether it left any behind.
// Edits and arrivals each have the whole of bytes, so neither starves the other.
func (in *inbox) take(arrivals, bytes int) (taken work, more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken = work{takeFrom(&in.work.edits, maxBatch, bytes), takeFrom(&in.work.arrivals, arrivals, bytes), in.work.poll}
	in.work.poll = false
	if more = in.work.size() > 0; more {
		in.wake.raise()
	}
	return taken, more
}

// takeFrom takes the first request however large it is, so that none is too large for ever.
func takeFrom(list *[]*request, most, bytes int) []*request {
	count := 0
	for ; count < min(len(*list), most) && bytes > 0; count++ {
		bytes -= (*list)[count].bytes
	}
	taken := slices.Clone((*list)[:count])
	*list = slices.Delete(*list, 0, count)
	return slices.DeleteFunc(taken, (*request).abandoned)
}

// refuse answers with err whoever is waiting, in taken or in the inbox. It keeps
// the requests that insist.
func (in *inbox) refuse(taken work, err error) {
	in.mu.Lock()
	taken.add(in.work.all()...)
	in.work.edits, in.work.arrivals = nil, nil
	in.mu.Unlock()

	var kept []*request
	for _, r := range taken.all() {
		if r.insistent {
			r.inDoubt = true
			kept = append(kept, r)
		} else {
			r.done(plan.Answer{Err: err})
		}
	}
	in.add(kept...)
}
