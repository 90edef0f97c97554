package call

import (
	"slices"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// This file moves a call through its steps, forward and back. Each transition records what has
// happened on the steps, and then moveOn works out from the steps alone what comes next.
// The methods change their receiver, which must be a new revision that nobody else holds yet.

// moveOn takes a call that is in no attempt to its next work, or to its end.
func (c *Call) moveOn(now Time) {
	if c.Undoing() {
		c.undoNext(now)
		return
	}
	switch i := slices.IndexFunc(c.Steps, func(s Step) bool { return s.answer != StepDone }); {
	case i < 0:
		c.goTo(len(c.Steps) - 1)
		c.Result = c.Steps[c.Step].Result
		c.finish(Succeeded, nil, now)
	case c.Steps[i].answer != StepRejected:
		c.queueAt(i, now)
	case c.forwardOnly:
		c.goTo(i)
		c.finish(Exhausted, c.Steps[i].Failure, now)
	default:
		c.undoing = undoing{ends: Rejected, cause: c.Steps[i].Failure}
		c.undoNext(now)
	}
}

// undoNext queues the undoing of the last step that needs one, or ends the call if none does.
func (c *Call) undoNext(now Time) {
	for i, step := range slices.Backward(c.Steps) {
		if step.Undo == Send && step.inForce() {
			c.editStep(i, now, func(s *Step) { s.reversal = StepUndoing })
			c.queueAt(i, now)
			return
		}
	}
	for i, step := range c.Steps {
		if step.Undo == Skip && step.inForce() && step.answer != StepRejected {
			c.editStep(i, now, func(s *Step) { s.reversal = StepUndone })
		}
	}
	c.finish(c.undoing.ends, c.undoing.cause, now)
	c.undoing, c.restored, c.undoRefused = undoing{}, false, false
}

func (c *Call) goTo(step int) { c.Step, c.Backend = step, c.Steps[step].Backend }

// queueAt makes the call due at a step's backend, ahead of the calls that have waited less long.
func (c *Call) queueAt(step int, now Time) {
	if c.State.Final() {
		c.reopen(now)
	}
	// A call that waits without a due time may not be first in its line. The planner makes it due if it is.
	if c.Due != 0 || c.State.InAttempt() {
		c.Due = min(c.WaitingSince(), now)
	}
	c.goTo(step)
	c.State, c.Spent, c.NotBefore, c.Progress = Queued, 0, 0, ""
}

// stepStarted records the start of an attempt.
func (c *Call) stepStarted(now Time) {
	if c.AtUndo() {
		c.undoing.sendings++
		return
	}
	c.editStep(c.Step, now, func(s *Step) {
		if s.sendings == 0 {
			s.sentAmendments = c.Amendments
		}
		s.tried = true
		s.sendings++
	})
}

// stepEnded takes the call on from the end of an attempt.
func (c *Call) stepEnded(end End, now Time) {
	if c.AtUndo() {
		c.undoEnded(end, now)
		return
	}
	c.editStep(c.Step, now, func(s *Step) {
		if end.Unsent || end.Next == Rejected {
			s.sendings--
		}
		if end.Failure != nil {
			s.Failure = end.Failure
		}
	})
	switch {
	case end.Next == Succeeded || end.Next == Rejected:
		c.keepAnswer(c.Step, end, now)
		c.moveOn(now)
	case c.Undoing():
		c.moveOn(now)
	case end.Next == Exhausted && c.Expired(now) && c.undoable(): // It expired before its attempts ran out.
		c.cancelSteps(c.expiry(), true, now)
		c.moveOn(now)
	default:
		c.follow(end, now)
	}
}

// keepAnswer records the answer to a step. The receipt of one that cannot be undone wins
// over a cancel, unless an undoing has been sent.
func (c *Call) keepAnswer(step int, end End, now Time) {
	c.editStep(step, now, func(s *Step) {
		s.answer, s.Result, s.Failure = StepDone, end.Result, end.Failure
		if end.Next == Rejected {
			s.answer = StepRejected
		}
	})
	if end.Next == Rejected {
		c.noteRejection(end.Failure)
	} else if c.Steps[step].Undo == Never {
		c.forwardOnly = true
		if c.Undoing() && c.undoing.sendings == 0 {
			c.callOffUndoing(now)
		}
	}
}

// undoEnded takes the call on from the end of an attempt at an undoing, or from an answer to one.
func (c *Call) undoEnded(end End, now Time) {
	if end.Unsent {
		c.undoing.sendings--
	}
	switch {
	case end.Next == Succeeded:
		c.editStep(c.Step, now, func(s *Step) { s.reversal, s.UndoResult = StepUndone, end.Result })
		c.undoing.refusable, c.undoing.obstacle = false, ""
		c.undoing.sendings++ // It may have been done by hand, without an attempt.
		c.moveOn(now)
	case end.Next == Rejected && c.undoing.refusable:
		c.noteRejection(end.Failure)
		c.keepEvent(Queued, end.Failure.GetMessage())
		c.undoRefused = true
		c.callOffUndoing(now)
		c.moveOn(now)
	default:
		if end.Failure != nil {
			c.undoing.obstacle = end.Failure.GetMessage()
		}
		if end.Next != Queued {
			end.Next = Retrying
		}
		if c.State.InAttempt() {
			c.follow(end, now)
		}
	}
}

// callOffUndoing is for a call none of whose steps has been undone yet.
func (c *Call) callOffUndoing(now Time) {
	c.editStep(c.Step, now, func(s *Step) { s.reversal = 0 })
	c.undoing = undoing{}
}

// cancelSteps records that no further step is to start, and that those which were sent are to be undone.
func (c *Call) cancelSteps(cause *activev1.Failure, refusable bool, now Time) {
	c.undoing = undoing{ends: Cancelled, cause: cause, refusable: refusable}
	if c.restored {
		c.assumeAllSent(now)
	}
}

func (c *Call) assumeAllSent(now Time) {
	for i := range c.Steps {
		c.editStep(i, now, func(s *Step) { s.tried, s.sendings = true, s.sendings+1 })
	}
}

// withdraw cancels a call with steps. A running attempt is left to end, so that its undoing cannot overtake it.
func (c *Call) withdraw(cause *activev1.Failure, refusable bool, now Time) {
	c.cancelSteps(cause, refusable, now)
	switch c.State {
	case Running, Held:
		return
	case Awaiting:
		c.record(End{Outcome: activev1.Outcome_OUTCOME_CANCELLED}, now)
	}
	c.moveOn(now)
}

// retrySteps reopens a finished call. A backend would only reject again what it has rejected or undone, so those steps become new work.
func (c *Call) retrySteps(now Time) {
	for i, step := range c.Steps {
		switch state := step.State(); {
		case state == StepRejected || state == StepUndone:
			c.editStep(i, now, func(s *Step) { *s = Step{Name: s.Name, Backend: s.Backend, Undo: s.Undo, renewals: s.renewals + 1} })
		case c.State == Succeeded && i == len(c.Steps)-1:
			c.editStep(i, now, func(s *Step) { s.answer, s.Result, s.sendings = 0, nil, max(s.sendings, 1) })
		}
	}
	c.moveOn(now)
}

// AfterRestore returns the call as it counts in a store that was restored from a backup at a time,
// which may be zero. If it was open in the backup, any of its steps may have run since.
// The revision stays, since the mark need only be stored with the call's next change.
func (c *Call) AfterRestore(restore Time) *Call {
	if !c.Once || max(c.AcceptTime(), c.lastRestore) >= restore {
		return c
	}
	next := *c
	next.lastRestore, next.restored = restore, !c.State.Final() || c.State == Exhausted
	if c.Undoing() {
		next.undoing.sendings++
	}
	if c.undoing.refusable { // The undoing may have been refused since, and the call have gone on.
		next.Steps = slices.Clone(c.Steps)
		next.assumeAllSent(restore)
	}
	return &next
}

// Resumption returns the event and the audit entry's action, if the change from an earlier
// revision was that a backend refused the first undoing, so that the call goes on.
func (c *Call) Resumption(earlier *Call) (event Event, action Action, resumed bool) {
	if !earlier.AtUndo() || c.pastEventCount == earlier.pastEventCount {
		return event, action, false
	}
	event = Event{c.Seq, Queued, earlier.pastEventCount}
	note := "refused to undo " + earlier.Steps[earlier.Step].Name + ": " + c.ReasonAt(event)
	return event, Action{Actor: earlier.Backend, RPC: activev1.TicketService_RetryTicket_FullMethodName, Note: note}, true
}
