package run

import (
	"sync"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// maxHeld bounds the copies whose answers went to another replica, or never came. At that many, all are dropped.
const maxHeld = 2048

// held keeps a copy of the small calls that this process has handed to fetchers. Their answers
// mostly come back here, and the store then only checks the copy and need not read the call.
type held struct {
	mu     sync.Mutex
	byName map[call.Name]*call.Call
}

func (h *held) keep(c *call.Call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName == nil || len(h.byName) >= maxHeld {
		h.byName = map[call.Name]*call.Call{}
	}
	if c.Size() <= plan.SmallCall {
		h.byName[call.Name{Method: c.Method, Key: c.Key}] = c
	}
}

// TakeHeld returns, once, a call as it was handed to a fetcher, or nil.
func (r *Runner) TakeHeld(name call.Name) *call.Call {
	r.held.mu.Lock()
	defer r.held.mu.Unlock()
	c := r.held.byName[name]
	delete(r.held.byName, name)
	return c
}
