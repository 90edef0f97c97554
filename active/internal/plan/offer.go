package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pace"
)

// Offer is what a process can do for the calls at one backend.
type Offer struct {
	Allowed  pace.Allowance
	InFlight pace.Loads // The attempts that hold one of this process's workers.
	// MaxWorkers, unless it is zero, caps the backend's share of the pool.
	MaxWorkers int
	// Fetchers, if there are any, take the calls in the place of workers. The first is served first.
	Fetchers []*Fetcher
	Turns
}

// Turns is what a process remembers of its claims at a backend, to make the next ones fair.
type Turns struct {
	LastServed int64 // The number of its last claim. Of two backends, the one with the lower number is served first.
	Starts     int   // It says which lane's turn it is.
	Places     map[Kind]Place
}

// Fetcher is somebody outside who waits for work.
type Fetcher struct {
	Node                      string
	Count                     int
	HeartbeatTimeout, Timeout time.Duration
}

// offers asks only about the backends at which calls wait, or to which the batch may bring some. So idle backends cost nothing.
func (b *Batch) offers(backlog call.Tally) map[call.Backend]*Offer {
	if b.Offers == nil {
		return nil
	}
	offers := map[call.Backend]*Offer{}
	ask := func(at call.Backend) {
		if _, asked := offers[at]; asked {
			return
		}
		if offers[at] = nil; !b.Limits.Of(at.Method).AllPaused(at.Name) {
			offers[at] = b.Offers(at)
		}
	}
	for at, counts := range backlog {
		if counts.Claimable() > 0 {
			ask(at)
		}
	}
	for _, c := range b.Arrivals {
		ask(c.At())
	}
	for _, edit := range b.Edits {
		if c := edit.Known; c != nil {
			ask(c.At())
			for _, step := range c.Steps {
				ask(call.Backend{Method: c.Method, Name: step.Backend})
			}
		}
	}
	return offers
}

// open returns the backends whose calls may start, in the order in which they are served.
func (s *Snapshot) open() []call.Backend {
	open := slices.DeleteFunc(slices.Collect(maps.Keys(s.Offers)), func(at call.Backend) bool { return s.Offers[at] == nil })
	slices.SortFunc(open, func(a, b call.Backend) int {
		return cmp.Or(cmp.Compare(s.Offers[a].LastServed, s.Offers[b].LastServed), cmp.Compare(a.Method, b.Method), cmp.Compare(a.Name, b.Name))
	})
	return open
}

// rivals counts the backends that have had one of the last few claims, and at which more calls wait for
// workers. One whose calls are all held back soon ceases to count.
func (s *Snapshot) rivals(claims int) (rivals int) {
	var last int64
	for _, offer := range s.Offers {
		if offer != nil {
			last = max(last, offer.LastServed)
		}
	}
	for at, offer := range s.Offers {
		if offer != nil && offer.Fetchers == nil && s.Backlog[at].Claimable() > 0 && offer.LastServed > max(last-int64(claims), 0) {
			rivals++
		}
	}
	return rivals
}
