package call

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Undo says what becomes of a step that was sent, if its call is rejected or cancelled. The numbers are stored.
type Undo int8

const (
	Never Undo = iota // It cannot be undone.
	Send              // Its backend is asked to undo it.
	Skip              // There is nothing to undo.
)

// StepState is where a step stands. The numbers are stored.
type StepState int8

const (
	StepPending StepState = iota
	StepStarted           // Its backend may have acted on it, and has not answered.
	StepDone
	StepRejected
	StepUndoing
	StepUndone
)

// Step is one part of a call's work, which one backend does.
type Step struct {
	Name, Backend string
	Undo          Undo

	Result, UndoResult *anypb.Any
	// Failure is its rejection, or how its last attempt failed.
	Failure *activev1.Failure
	// Changed is when its state last changed.
	Changed Time

	// An answer can come during the undoing, and an undoing can be called off, so the two are kept apart.
	answer   StepState // StepDone, StepRejected or zero.
	reversal StepState // StepUndoing, StepUndone or zero.
	// tried is set by the first attempt. Sendings counts those that may have had an effect.
	tried    bool
	sendings int32
	// sentAmendments is the call's count of amendments when the step was first sent.
	sentAmendments int32
	// renewals counts the times that the call was reopened after this step was rejected or undone.
	renewals int32
}

// State returns where the step stands.
func (s Step) State() StepState {
	if s.sendings > 0 {
		return cmp.Or(s.reversal, s.answer, StepStarted)
	}
	return cmp.Or(s.reversal, s.answer)
}

// inForce reports whether the step may have had an effect that was not undone. That
// holds for a rejected step too, if an attempt before the rejected one got no answer.
func (s Step) inForce() bool {
	return s.reversal != StepUndone && (s.answer == StepDone || s.sendings > 0)
}

// gave reports whether the step has this answer already.
func (s Step) gave(end End) bool {
	if end.Next == Rejected {
		return s.answer == StepRejected && s.Failure.GetMessage() == end.Failure.GetMessage()
	}
	return end.Next == Succeeded && s.answer == StepDone && proto.Equal(s.Result, end.Result)
}

// undoing is why a call's steps are being undone, and how far that has come. It is zero if they are not.
type undoing struct {
	// The call ends in this state, with this failure.
	ends  State
	cause *activev1.Failure
	// refusable says that the call goes on if the backend rejects the current undoing.
	refusable bool
	// sendings counts the undoings, and the attempts at one, that may have had an effect.
	sendings int32
	// obstacle is why the current undoing last failed.
	obstacle string
}

// Undoing reports whether the call was rejected, was cancelled or has expired, and has steps left to undo.
func (c *Call) Undoing() bool { return c.undoing.ends != 0 }

// AtUndo reports whether the call's current work is the undoing of a step. That follows
// from Undoing, except while an attempt that was running at the cancel is left to end.
func (c *Call) AtUndo() bool { return len(c.Steps) > 0 && c.Steps[c.Step].reversal == StepUndoing }

// StepReason says why a step was rejected, or why the last attempt at it or at its undoing failed.
func (c *Call) StepReason(i int) string {
	if c.Steps[i].reversal == StepUndoing && c.undoing.obstacle != "" {
		return c.undoing.obstacle
	}
	return c.Steps[i].Failure.GetMessage()
}

// HasStepInForce reports whether a step is started or done, and not undone.
func (c *Call) HasStepInForce() bool {
	return slices.ContainsFunc(c.Steps, func(s Step) bool { return s.inForce() && s.State() != StepRejected })
}

// undoable reports whether the call has steps, and all that it may have done can be undone.
func (c *Call) undoable() bool {
	return len(c.Steps) > 0 && !slices.ContainsFunc(c.Steps, func(s Step) bool {
		return s.Undo == Never && s.answer != StepRejected && (s.inForce() || c.restored)
	})
}

// editStep changes a step of a new revision that nobody else holds yet.
func (c *Call) editStep(i int, now Time, edit func(*Step)) {
	step := &c.Steps[i]
	before := step.State()
	edit(step)
	if step.State() != before {
		step.Changed = c.notBeforeAccepted(now)
	}
}
