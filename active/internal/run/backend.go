package run

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pace"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/telemetry"
)

// Method is a kind of call that this process can run.
type Method struct {
	Name string
	// Subscriber says that the method delivers events. Its calls are retried whatever their error, since it must miss none.
	Subscriber bool
	Handle     func(context.Context, *Attempt) (*anypb.Any, error)
	Backends   map[string]Terms
	// Route may be empty, which leads to the default backend.
	Route call.Route
}

// Terms are those on which a backend's attempts run.
type Terms struct {
	Timeout, HeartbeatTimeout time.Duration
	MaxAttempts               int32
	// CallbackTimeout is how long a call may go without a heartbeat or an answer after Handle
	// has returned ErrDeferred. If it is zero, that error fails the attempt like any other.
	CallbackTimeout time.Duration
	// MaxWorkers, unless it is zero, caps the backend's share of the pool.
	MaxWorkers int
	// Pace slows attempts down while the backend is in trouble.
	Pace bool
	// Fetch leaves the attempts to fetchers.
	Fetch bool
}

// A registry is what this process can run. It is never changed once it is shared.
type registry struct {
	backends map[call.Backend]*backend
	routes   map[string]call.Route
}

// backend is one of a Method's backends, as it was last registered.
type backend struct {
	call.Backend
	Terms
	method  *Method
	metrics *telemetry.Method
	*traffic
}

// traffic is what this process knows of a backend's attempts. It outlasts a change of the terms,
// unless that is to or from fetching: the pacer hears nothing of fetched work, so it would never see an outage end.
type traffic struct {
	learned time.Time
	pacing  atomic.Bool // The log says that the backend is paced.
	// owesWake is set from the end of an outage until the retrying calls have been made due. Only EndPacing uses it.
	owesWake bool

	mu       sync.Mutex
	pacer    pace.Pacer
	inFlight pace.Loads // The handlers that hold a worker.
	turns    plan.Turns
	answered time.Time
	errors   int64
}

// Register adds a method, or replaces its backends and its route. Attempts that have begun keep their terms.
func (r *Runner) Register(m Method) {
	r.registering.Lock()
	defer r.registering.Unlock()
	old := r.registry.Load()
	next, metrics := &registry{maps.Clone(old.backends), maps.Clone(old.routes)}, r.config.Metrics.Of(m.Name, maps.Keys(m.Backends))
	maps.DeleteFunc(next.backends, func(at call.Backend, _ *backend) bool { return at.Method == m.Name })
	for name, terms := range m.Backends {
		b := &backend{call.Backend{Method: m.Name, Name: name}, terms, &m, metrics, &traffic{learned: time.Now()}}
		if known := old.backends[b.Backend]; known != nil && known.Fetch == terms.Fetch {
			b.traffic = known.traffic
		}
		next.backends[b.Backend] = b
		r.config.Metrics.UndoFailures(b.Backend) // Older calls may have steps to undo, whatever the route is now.
	}
	next.routes[m.Name] = m.Route
	r.registry.Store(next)
	r.config.Inbox.Poll()
}

// Routes returns the route of each method that this process can run. The map must not be changed.
func (r *Runner) Routes() map[string]call.Route { return r.registry.Load().routes }

// backend returns nil if this process lacks it.
func (r *Runner) backend(at call.Backend) *backend { return r.registry.Load().backends[at] }

// Backends describes the backends that this process knows, but for what only the store can say.
func (r *Runner) Backends() map[call.Backend]telemetry.Backend {
	described := map[call.Backend]telemetry.Backend{}
	for at, b := range r.registry.Load().backends {
		b.mu.Lock()
		described[at] = telemetry.Backend{Known: true, Fetches: b.Fetch, Paced: b.pacing.Load(), Errors: b.errors, Learned: b.learned, Answered: b.answered}
		b.mu.Unlock()
	}
	return described
}
