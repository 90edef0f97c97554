package call

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/internal/fault"
)

// This file has the rules of rules.go for a call with steps.

// ErrWorkUnnamed refuses an answer that could be to any of several pieces of work.
var ErrWorkUnnamed = errors.New("the answer does not name its work")

func (how Cancel) applyToSteps(c *Call, now Time) (*Call, error) {
	switch {
	case c.State == Cancelled || c.Undoing():
		return c, nil
	case c.forwardOnly:
		return refuse("ALREADY_STARTED", "", "has completed a step that cannot be undone, so it is too late to cancel it")
	case !c.undoable() && !how.Force && c.restored:
		return refuse("ALREADY_STARTED", fault.Force, "comes from a restored backup, and may since have been sent a step that cannot be undone")
	case !c.undoable() && !how.Force:
		return refuse("ALREADY_STARTED", fault.Force, "has been sent a step that cannot be undone, so it is too late to cancel it")
	}
	next := c.next()
	next.withdraw(cancellation(how.Reason), !how.Force, now)
	if c.Erased && next.Undoing() { // A backend cannot undo what it is no longer told.
		return nil, ErrErased
	}
	return next, nil
}

// step returns the step that a message is about, or -1, and whether it is about its undoing.
func (w Work) step(c *Call) (_ int, undo bool) {
	for i, step := range c.Steps {
		if w.ID == c.stepWorkID(w.Identity, i, false) {
			return i, false
		}
		if step.Undo == Send && w.ID == c.stepWorkID(w.Identity, i, true) {
			return i, true
		}
	}
	return -1, false
}

func (a Answer) applyToSteps(c *Call, now Time) (*Call, error) {
	i, undo := a.step(c)
	if a.ID == "" && len(c.Steps) == 1 && c.Steps[0].Undo == Never {
		i = 0
	}
	switch {
	case undo:
		return a.applyToUndo(c, i, now)
	case i >= 0 && c.Steps[i].gave(a.End):
		return c, nil
	case i < 0 && a.ID == "":
		return nil, ErrWorkUnnamed
	case c.State == Cancelled:
		return refuseCancelled()
	case i < 0:
		return refuseOtherWork()
	}
	switch step := c.Steps[i]; {
	case c.answered():
		return refuseAnswered(c)
	case step.answer != 0:
		return refuse("ALREADY_ANSWERED", "", "has another answer to its step %s already", step.Name)
	case !step.tried:
		return refuse("NOT_STARTED", "", "has had no attempt at its step %s, so there is nothing to answer", step.Name)
	case c.Undoing(): // What the step did is worth keeping, whichever contents it was sent.
	case a.Amendments != nil && *a.Amendments != c.Amendments:
		return refuseAmended(c, *a.Amendments)
	case a.Amendments == nil && c.Amendments != step.sentAmendments:
		return refuseUncounted()
	case a.ID == "" && a.Next == Rejected && c.wasRejectedFor(a.Failure):
		return refuseStaleRejection()
	}
	current := i == c.Step && !c.AtUndo()
	if current && c.State.InAttempt() {
		return c.Ended(a.End, now), nil
	}
	next := c.next()
	next.keepAnswer(i, a.End, now)
	if calledOff := c.AtUndo() && !next.Undoing(); current || calledOff {
		next.moveOn(now)
	}
	return next, nil
}

// applyToUndo needs no attempt to have started, since an operator may have done the undoing by hand.
func (a Answer) applyToUndo(c *Call, i int, now Time) (*Call, error) {
	switch step := c.Steps[i]; {
	case step.reversal == StepUndone && a.Next == Succeeded && proto.Equal(step.UndoResult, a.Result):
		return c, nil
	case step.reversal == StepUndone:
		return refuse("ALREADY_ANSWERED", "", "has had its step %s undone already", step.Name)
	case step.reversal == 0 && a.Next == Rejected && c.wasRejectedFor(a.Failure):
		return c, nil // This rejection called the undoing off.
	case step.reversal == 0:
		return refuse("OTHER_WORK", "", "is not undoing its step %s", step.Name)
	case c.State.InAttempt():
		end := a.End
		end.Pause = a.Retries.backoff(c, 0.5)
		return c.Ended(end, now), nil
	case a.Next == Rejected && !c.undoing.refusable && c.undoing.obstacle == a.Failure.GetMessage():
		return c, nil
	}
	next := c.next()
	next.undoEnded(a.End, now)
	return next, nil
}
