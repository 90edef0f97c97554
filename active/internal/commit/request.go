package commit

import (
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// A Request is an edit of a stored call, or the arrival of a new one.
type Request struct {
	plan.Edit
	// Arrival is set instead of the edit, with Advance if the new call delivers an event.
	Arrival *call.Call
	Advance *plan.Advance
	// Bytes is about how many the request moves to or from the store, as far as that is known.
	Bytes int
	// MustPersist has the request repeated until it is stored, through any outage.
	MustPersist bool
	// Done, if not nil, gets the answer. It runs in the committer, and so must not block.
	Done func(plan.Answer)

	series  *plan.Series    // It is set if the arrival is one of several of its group from its caller.
	inDoubt bool            // It has met an outage.
	gone    <-chan struct{} // If not nil, it is closed once nobody wants the answer.
	pause   time.Duration   // How long it last waited for a busy object.
}

// Edit returns the request for a transition of the call with a name.
func Edit(name call.Name, transition call.Transition) *Request {
	const headBytes = 128
	return &Request{Edit: plan.Edit{Name: name, Transition: transition}, Bytes: headBytes}
}

// Arrive returns the request that stores a new call.
func Arrive(c *call.Call) *Request { return &Request{Arrival: c, Bytes: c.Size()} }

// InDoubt reports whether the request has met an outage, and so may be stored already. It is for Done to call.
func (r *Request) InDoubt() bool { return r.inDoubt }

func (r *Request) answer(answer plan.Answer) {
	if r.Done != nil {
		r.Done(answer)
	}
}

func (r *Request) abandoned() bool {
	select {
	case <-r.gone:
		return true
	default:
		return false
	}
}

// A kind of request waits only behind its own kind, since each has a share of every batch.
type kind int

const (
	results    kind = iota // The edits that attempts make of their own calls.
	largeEdits             // They come before the small ones, which may turn out to be large too.
	smallEdits
	arrivals
	kinds
)

func (r *Request) kind() kind {
	switch {
	case r.Arrival != nil:
		return arrivals
	case r.Known != nil || r.MustPersist:
		return results
	case r.Bytes > plan.SmallCall:
		return largeEdits
	default:
		return smallEdits
	}
}
