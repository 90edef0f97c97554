package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/server/internal/backend"
	"github.com/orderd/orderd/server/internal/backendfile"
)

// A name is stored with each order, and appears in metrics, URLs and command lines.
var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,63}$`)

func checkName(of, name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("a %s needs a name of 1 to 64 letters, digits, dots, dashes and underscores, which starts with a letter or a digit", of)
	}
	return nil
}

var undoKinds = map[string]active.Undo{"never": active.UndoNever, "send": active.UndoSend, "skip": active.UndoSkip}

func (r *routing) setSteps(steps []backendfile.Step) *keyError {
	for i, step := range steps {
		undo, known := undoKinds[cmp.Or(step.Undo, "never")]
		if !known {
			return faultAt("undo", "undo must be send, skip or never").inStep(i)
		}
		r.Steps = append(r.Steps, active.Step{Name: step.Name, Backend: step.Backend, Undo: undo, Groups: step.Accounts})
	}
	return nil
}

func (e *keyError) inStep(index int) *keyError {
	return &keyError{append([]string{strconv.Itoa(index)}, e.keys...), fmt.Errorf("step %d: %w", index+1, e.error)}
}

// checkSteps makes sure that every order has a way to go, and can be taken back as its steps say.
func (r *routing) checkSteps() *keyError {
	if _, ok := r.Backends[active.DefaultBackend]; !ok && len(r.Steps) == 0 {
		return &keyError{error: errors.New("no order would reach a backend: add steps, or a backend named default")}
	}
	for i, step := range r.Steps {
		if fault := r.checkStep(step, r.Steps[:i]); fault != nil {
			return fault.inStep(i)
		}
	}
	return nil
}

func (r *routing) checkStep(step active.Step, earlier []active.Step) *keyError {
	never := slices.IndexFunc(earlier, func(s active.Step) bool { return s.Undo == active.UndoNever })
	switch err := checkName("step", step.Name); {
	case err != nil:
		return faultAt("name", "%w", err)
	case len(earlier) == active.MaxSteps:
		return faultAt("name", "an order can have %d steps at most", active.MaxSteps)
	case slices.ContainsFunc(earlier, func(s active.Step) bool { return s.Name == step.Name }):
		return faultAt("name", "an earlier step is named %s too", step.Name)
	case step.Undo == active.UndoSend && never >= 0:
		return faultAt("undo", "undo: send cannot follow the step %s, which is never undone: give that one undo: send or skip, or move it later", earlier[never].Name)
	}
	if err := r.checkTarget(step.Backend, step.Undo); err != nil {
		return faultAt("backend", "%w", err)
	}
	for _, account := range slices.Sorted(maps.Keys(step.Groups)) {
		err := r.checkTarget(step.Groups[account], step.Undo)
		if invalid := orderspec.CheckName("account", account); invalid != nil {
			err = errors.New(status.Convert(invalid).Message())
		}
		if err != nil {
			return &keyError{[]string{"accounts", account}, err}
		}
	}
	return nil
}

func (r *routing) checkTarget(name string, undo active.Undo) error {
	switch _, known := r.Backends[name]; {
	case name == "":
		return errors.New("backend is required")
	case !known && name == active.DefaultBackend:
		return errors.New(`there is no backend "default": define it, or set --fulfill-url or --fulfill-command`)
	case !known:
		return fmt.Errorf("there is no backend %q", name)
	case undo == active.UndoSend && !backend.CanUndo(r.destinations[name]):
		return fmt.Errorf("the Go backend %s is to be sent undoings, but is no service.Undoer", name)
	default:
		return nil
	}
}
