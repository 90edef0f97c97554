package call

import (
	"cmp"
	"slices"
)

// DefaultBackend is where a call without steps is.
const DefaultBackend = "default"

// Backend is whatever does the work of some calls of one method. Turns, shares, pacing and counts go by it.
type Backend struct{ Method, Name string }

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
	var steps []Step
	for _, step := range route {
		steps = append(steps, Step{Name: step.Name, Backend: cmp.Or(step.Groups[c.Group], step.Backend), Undo: step.Undo})
	}
	first := DefaultBackend
	if len(steps) > 0 {
		first = steps[0].Backend
	}
	sameWay := func(a, b Step) bool { return a.Name == b.Name && a.Backend == b.Backend && a.Undo == b.Undo }
	if c.Backend == first && slices.EqualFunc(c.Steps, steps, sameWay) {
		return c
	}
	next := c.next()
	next.Backend, next.Steps = first, steps
	return next
}
