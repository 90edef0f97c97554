package store

import "github.com/orderd/orderd/active/internal/call"

// A Search is one of the types below.
type Search interface{ isSearch() }

// Alarms finds calls whose alarm has come due after one time and by another. It takes at most Limit in each state, earliest
// first, so that a mass of overdue answers or retries holds up no call's start time.
type Alarms struct {
	After, Now call.Time
	Limit      int
}

// Related finds the calls that have one of the keys and are not once calls.
type Related struct{ Keys []string }

// OfGroup finds one call of a group, if the store has any.
type OfGroup struct{ Group string }

// Erasable finds at most Limit calls of a once method that finished before a time, earliest
// first. It leaves out those that are erased, those whose attempts ran out, and those whose
// key is that of a subscriber's unfinished call.
type Erasable struct {
	Method string
	Before call.Time
	Limit  int
}

// DueAfter finds the queued calls that are due after one time, and the retrying calls that are
// due after another. It reads every call that waits, and so has no timeout.
type DueAfter struct {
	At               call.Backend // Zero for all.
	Queued, Retrying call.Time
}

// Misrouted finds the calls of a method that have had no attempt, and are not at the backend
// that their group's calls go to first. It too reads every call that waits.
type Misrouted struct {
	Method string
	First  call.RouteStep
}

// Exceptions returns the groups that have a backend of their own, and for each that backend, a space and the group.
func (m Misrouted) Exceptions() (groups, places []string) {
	groups, places = []string{}, []string{}
	for group, backend := range m.First.Groups {
		groups, places = append(groups, group), append(places, backend+" "+group)
	}
	return groups, places
}

func (Alarms) isSearch()    {}
func (Related) isSearch()   {}
func (OfGroup) isSearch()   {}
func (Erasable) isSearch()  {}
func (DueAfter) isSearch()  {}
func (Misrouted) isSearch() {}

// AlarmStates is a list of SQL rows, one for each state in which a call can have an alarm.
const AlarmStates = `(VALUES (-1), (1), (-2), (-3), (3))`
