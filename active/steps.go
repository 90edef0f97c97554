package active

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/call"
)

// Steps says how far a call has come on the way that [Runtime.Route] gave it.
type Steps struct {
	List []StepStatus
	// At names the step that the call is at, unless it has succeeded, was rejected or was cancelled.
	At string
	// Undoing says that the call was rejected, was cancelled or has expired, and has steps left to undo.
	Undoing bool
	// UndoesWorkID is set if the current work is to undo the step At, and is that step's work id.
	// The handler must take that work back if it was done, and see that it is never done later.
	UndoesWorkID string
}

// StepStatus is one step of a call, as it stands.
type StepStatus struct {
	Name, Backend string
	State         StepState
	// Result and UndoResult are what the handler left with [SetResult]. Result stays when the step is undone.
	Result, UndoResult *anypb.Any
	// Reason says why the step was rejected, or why the last attempt at it or at its undoing failed.
	Reason string
	// Changed is when State last changed. It is zero if it never has.
	Changed time.Time
}

// StepState is where a step stands.
type StepState int

// The states of a step.
const (
	StepPending  = StepState(call.StepPending) // no backend has been sent it
	StepStarted  = StepState(call.StepStarted) // a backend may have acted on it, and has not answered
	StepDone     = StepState(call.StepDone)
	StepRejected = StepState(call.StepRejected)
	StepUndoing  = StepState(call.StepUndoing)
	StepUndone   = StepState(call.StepUndone)
)

// stepsOf returns nil for a call without steps. The result shares nothing with the call, which other goroutines read.
func stepsOf(c *call.Call, identity string) *Steps {
	if len(c.Steps) == 0 {
		return nil
	}
	steps := &Steps{List: make([]StepStatus, len(c.Steps)), Undoing: c.Undoing(), UndoesWorkID: c.UndoesWorkID(identity)}
	if !c.State.Final() || c.State == call.Exhausted {
		steps.At = c.Steps[c.Step].Name
	}
	for i, step := range c.Steps {
		steps.List[i] = StepStatus{
			Name: step.Name, Backend: step.Backend, State: StepState(step.State()), Reason: c.StepReason(i),
			Result: proto.CloneOf(step.Result), UndoResult: proto.CloneOf(step.UndoResult),
		}
		if step.Changed != 0 {
			steps.List[i].Changed = step.Changed.Std()
		}
	}
	return steps
}
