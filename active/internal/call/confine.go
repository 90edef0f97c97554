package call

import (
	"errors"
	"slices"
)

// ErrOtherBackend refuses a confined caller's message about the work of another backend.
var ErrOtherBackend = errors.New("the work is another backend's")

// Confinement holds the backends that a caller speaks for. An empty one confines nobody.
type Confinement []string

// Sees reports whether a call was ever sent to one of the backends. Once true, that stays so.
func (backends Confinement) Sees(c *Call) bool {
	switch {
	case len(backends) == 0:
		return true
	case len(c.Steps) == 0:
		return c.Once && c.Sent() && slices.Contains(backends, c.Backend)
	default:
		return slices.ContainsFunc(c.Steps, func(s Step) bool {
			return (s.State() != StepPending || s.renewals > 0) && slices.Contains(backends, s.Backend)
		})
	}
}

// Guard lets a transition through only if it is about the work of one of the backends.
// Work that is not named is the call's current work.
func (backends Confinement) Guard(about Work, transition Transition) Transition {
	if len(backends) == 0 {
		return transition
	}
	return func(c *Call, now Time) (*Call, error) {
		switch i, _ := about.step(c); {
		case !backends.Sees(c):
			return nil, ErrNotFound
		case about.ID == "" && !slices.Contains(backends, c.Backend), i >= 0 && !slices.Contains(backends, c.Steps[i].Backend):
			return nil, ErrOtherBackend
		default:
			return transition(c, now)
		}
	}
}
