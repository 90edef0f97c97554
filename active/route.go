package active

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/run"
)

// DefaultBackend is the one backend of a method that has no [Routes].
const DefaultBackend = call.DefaultBackend

// MaxSteps is the most steps that a call can have.
const MaxSteps = 16

// Backend is whatever does the work of some calls of a method. Each has its own share of the workers,
// its own pace and its own limits. The method's handler serves them all, and finds the name in [Current].
type Backend struct {
	// Where these are zero, the method's apply. A negative CallbackTimeout allows no later answers.
	Timeout, HeartbeatTimeout, CallbackTimeout time.Duration
	MaxAttempts                                int
	// Fetch leaves the calls to those who ask for them with [Runtime.Fetch]. The handler does not get them.
	Fetch bool
}

// Undo says what becomes of a step that was sent, if its call is rejected or cancelled.
type Undo int8

// The kinds of undoing.
const (
	UndoNever = Undo(call.Never) // it cannot be undone, so once it has succeeded the call only goes forward
	UndoSend  = Undo(call.Send)  // its backend is asked to undo it
	UndoSkip  = Undo(call.Skip)  // there is nothing to undo
)

// Step is one part of a call's work.
type Step struct {
	Name, Backend string
	Undo          Undo
	// Groups holds the groups whose calls go to another backend for this step.
	Groups map[string]string
}

// Routes are the backends of a once method, by name, and the steps that lead its calls through them.
// Without steps, calls go to [DefaultBackend].
type Routes struct {
	Backends map[string]Backend
	Steps    []Step
}

// Route replaces the routes of a once method, at any time after its servant is registered. Calls that
// have had no attempt follow the new steps, and the others keep theirs. A call that is at a backend
// which is not among these waits, even if that is [DefaultBackend].
func (r *Runtime) Route(method string, routes Routes) error {
	p := r.methods[method]
	if p == nil || !p.option.GetOnce() {
		return fmt.Errorf("%s is no once method of a registered servant", method)
	}
	if len(routes.Steps) > MaxSteps {
		return fmt.Errorf("there are %d steps, and the limit is %d", len(routes.Steps), MaxSteps)
	}
	for i, step := range routes.Steps { // A step's name goes into its work id.
		if step.Name == "" || checkName("step", step.Name) != nil || slices.ContainsFunc(routes.Steps[:i], func(s Step) bool { return s.Name == step.Name }) {
			return fmt.Errorf("step %d needs a name of its own, which %q is not", i+1, step.Name)
		}
	}
	for name := range routes.Backends {
		if name == "" || strings.Contains(name, " ") || checkName("backend", name) != nil {
			return fmt.Errorf("%q cannot be the name of a backend", name)
		}
	}
	r.runner.Register(p.runnable(routes))
	r.rerouted.Raise()
	return nil
}

// runnable returns the method as the runner needs it.
func (p *proxy) runnable(routes Routes) run.Method {
	config := p.runtime.config
	m := run.Method{Name: p.name, Handle: p.replay, Backends: map[string]run.Terms{}}
	for name, b := range routes.Backends {
		terms := run.Terms{
			Timeout:          cmp.Or(b.Timeout, p.option.GetTimeout().AsDuration(), config.Timeout),
			HeartbeatTimeout: cmp.Or(b.HeartbeatTimeout, p.option.GetHeartbeatTimeout().AsDuration(), config.HeartbeatTimeout),
			MaxAttempts:      cmp.Or(int32(min(b.MaxAttempts, math.MaxInt32)), p.option.GetMaxAttempts(), int32(config.MaxAttempts)),
			Pace:             config.Pace && p.option.GetMaxAttempts() == 0,
			Fetch:            b.Fetch,
		}
		if p.option.GetOnce() { // Only such a call can be found by its key, to be answered.
			terms.CallbackTimeout = max(cmp.Or(b.CallbackTimeout, config.CallbackTimeout), 0)
		}
		m.Backends[name] = terms
	}
	for _, step := range routes.Steps {
		m.Route = append(m.Route, call.RouteStep{Name: step.Name, Backend: step.Backend, Undo: call.Undo(step.Undo), Groups: maps.Clone(step.Groups)})
	}
	return m
}
