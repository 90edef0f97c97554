package call

import (
	"cmp"
	"slices"
	"strings"
)

// DefaultBackend is where a call without steps is.
const DefaultBackend = "default"

// Backend is whatever does the work of some calls of one method. Turns, shares, pacing and counts go by it.
type Backend struct{ Method, Name string }

// Whole returns what stands for all the backends of b's method.
func (b Backend) Whole() Backend { return Backend{Method: b.Method} }

// String returns the method and the name, neither of which has a space.
func (b Backend) String() string { return strings.TrimSpace(b.Method + " " + b.Name) }

// At returns the backend that the call is at.
func (c *Call) At() Backend { return Backend{c.Method, c.Backend} }

// Priority says which of a backend's due calls start first. The numbers are stored.
type Priority int16

const (
	Normal Priority = iota
	Low
	High
)

// Route is the way that the calls of a method take. An empty one leads to the default backend.
type Route []RouteStep

// First returns the step that says where new calls go.
func (r Route) First() RouteStep {
	if len(r) == 0 {
		return RouteStep{Backend: DefaultBackend}
	}
	return r[0]
}

// RouteStep is a step as it is configured, before a call's group has picked its backend.
type RouteStep struct {
	Name, Backend string
	Undo          Undo
	// Groups holds the groups whose calls go to another backend for this step.
	Groups map[string]string
}

// Routed returns the call with the steps that a route gives it, or c itself if it has those
// already. From its first attempt on, a call keeps its steps. So does one that is undone
// without having had an attempt, as after a restore.
func (c *Call) Routed(route Route) *Call {
	if c.Attempts > 0 || c.State.Final() || slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Changed != 0 }) {
		return c
	}
	first := route.First().backendOf(c)
	follows := func(step Step, way RouteStep) bool {
		return step.Name == way.Name && step.Backend == way.backendOf(c) && step.Undo == way.Undo
	}
	if c.Backend == first && slices.EqualFunc(c.Steps, route, follows) {
		return c
	}
	next := c.next()
	next.Backend, next.Steps = first, slices.Grow([]Step(nil), len(route))
	for _, way := range route {
		next.Steps = append(next.Steps, Step{Name: way.Name, Backend: way.backendOf(c), Undo: way.Undo})
	}
	return next
}

func (s RouteStep) backendOf(c *Call) string { return cmp.Or(s.Groups[c.Group], s.Backend) }
