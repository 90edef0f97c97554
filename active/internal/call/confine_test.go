package call

import (
	"errors"
	"testing"
)

func TestAConfinedCallerReachesOnlyTheWorkThatWasSentToIt(t *testing.T) {
	shipping := &Call{Once: true, Attempts: 2, Backend: "wms", Detail: Detail{Round: 1, Step: 1, Steps: []Step{
		{Name: "charge", Backend: "pay", Undo: Send, answer: StepDone},
		{Name: "ship", Backend: "wms", sendings: 1},
		{Name: "mail", Backend: "post"},
	}}}
	reopened := &Call{Once: true, Attempts: 1, Backend: "pay", Detail: Detail{Round: 1, Steps: []Step{{Name: "charge", Backend: "pay", renewals: 1}}}}
	id := func(step int, undo bool) string { return shipping.stepWorkID("", step, undo) }
	for name, test := range map[string]struct {
		caller Confinement
		call   *Call
		work   string
		want   error
	}{
		"no confinement":               {nil, shipping, id(2, false), nil},
		"its current work":             {Confinement{"wms"}, shipping, id(1, false), nil},
		"its current work, unnamed":    {Confinement{"wms"}, shipping, "", nil},
		"its earlier work":             {Confinement{"pay"}, shipping, id(0, false), nil},
		"either of two backends":       {Confinement{"pay", "wms"}, shipping, id(1, false), nil},
		"another's work":               {Confinement{"pay"}, shipping, id(1, false), ErrOtherBackend},
		"another's work, unnamed":      {Confinement{"pay"}, shipping, "", ErrOtherBackend},
		"another's undoing":            {Confinement{"wms"}, shipping, id(0, true), ErrOtherBackend},
		"a step that is yet to come":   {Confinement{"post"}, shipping, id(2, false), ErrNotFound},
		"a stranger":                   {Confinement{"till"}, shipping, id(1, false), ErrNotFound},
		"work from before a reopening": {Confinement{"pay"}, reopened, "old", nil},
		"a call without steps":         {Confinement{DefaultBackend}, &Call{Once: true, Attempts: 1, Backend: DefaultBackend}, "", nil},
		"one that was never sent":      {Confinement{DefaultBackend}, &Call{Once: true, Attempts: 1, Detail: Detail{unsent: 1}, Backend: DefaultBackend}, "", ErrNotFound},
		"a call of another kind":       {Confinement{DefaultBackend}, &Call{Attempts: 1, Backend: DefaultBackend}, "", ErrNotFound},
	} {
		if _, err := test.caller.Guard(Work{ID: test.work}, Unchanged)(test.call, 0); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}
