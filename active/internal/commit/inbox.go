package commit

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// work is what wants storing.
type work struct {
	requests [kinds][]*Request
	poll     bool // Some stored call may have become due.
}

func (w *work) add(requests ...*Request) {
	for _, r := range requests {
		w.requests[r.kind()] = append(w.requests[r.kind()], r)
	}
}

func (w *work) size() (size int) {
	for _, requests := range w.requests {
		size += len(requests)
	}
	return size
}

func (w *work) all() []*Request { return slices.Concat(w.requests[:]...) }

// Inbox is where requests pile up while the committer is busy.
type Inbox struct {
	filled wake.Signal
	closed chan struct{} // It is closed once the committer has stopped.

	submissions atomic.Int64

	mu   sync.Mutex
	work work
}

// NewInbox returns an empty inbox.
func NewInbox() *Inbox { return &Inbox{filled: wake.NewSignal(), closed: make(chan struct{})} }

// Closed is closed once the committer has stopped.
func (in *Inbox) Closed() <-chan struct{} { return in.closed }

// Add hands in requests without waiting for their answers.
func (in *Inbox) Add(requests ...*Request) {
	in.mu.Lock()
	in.work.add(requests...)
	in.mu.Unlock()
	in.filled.Raise()
}

// Poll asks for a commit that starts stored calls, if a worker is idle.
func (in *Inbox) Poll() {
	in.mu.Lock()
	in.work.poll = true
	in.mu.Unlock()
	in.filled.Raise()
}

// dropAbandoned forgets the requests of a caller that has left.
func (in *Inbox) dropAbandoned(gone <-chan struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for kind, requests := range in.work.requests {
		in.work.requests[kind] = slices.DeleteFunc(requests, func(r *Request) bool { return r.gone == gone })
	}
}

func (in *Inbox) waiting() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.work.size()
}

// take removes one batch's worth of work, and reports whether it left any behind.
// Each kind has the whole of bytes, so none starves another.
func (in *Inbox) take(mostArrivals, bytes int) (taken work, more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for kind := range kinds {
		most := store.MaxCalls
		if kind == arrivals {
			most = mostArrivals
		}
		taken.requests[kind] = takeFrom(&in.work.requests[kind], most, bytes)
	}
	taken.poll, in.work.poll = in.work.poll, false
	if more = in.work.size() > 0; more {
		in.filled.Raise()
	}
	return taken, more
}

// takeFrom takes the first request however large it is, so that none is too large for ever.
func takeFrom(list *[]*Request, most, bytes int) []*Request {
	count := 0
	for ; count < min(len(*list), most) && bytes > 0; count++ {
		bytes -= (*list)[count].Bytes
	}
	taken := slices.Clone((*list)[:count])
	*list = slices.Delete(*list, 0, count)
	return slices.DeleteFunc(taken, (*Request).abandoned)
}

// refuse answers with err whoever is waiting, in taken or in the inbox. It keeps
// the requests that must persist.
func (in *Inbox) refuse(taken []*Request, err error) {
	in.mu.Lock()
	taken = append(taken, in.work.all()...)
	in.work.requests = [kinds][]*Request{}
	in.mu.Unlock()

	var kept []*Request
	for _, r := range taken {
		if r.MustPersist {
			r.inDoubt = true
			kept = append(kept, r)
		} else {
			r.answer(plan.Answer{Err: err})
		}
	}
	in.Add(kept...)
}
