package call

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

// This file says which changes a caller may make. The Apply method of each is a [Transition].

// ErrErased refuses whatever would have an erased call run or say something again.
var ErrErased = errors.New("the call was erased")

// A Refusal says that a call is not in a state that allows a change.
type Refusal struct {
	Reason   string         // For programs, such as "ALREADY_STARTED".
	Override fault.Override // The field of the request that would lift the refusal, if there is one.
	// Predicate ends a sentence that begins with the call, so that it can be called what its users call it.
	Predicate string
}

func (r *Refusal) Error() string { return "the call " + r.Predicate }

func refuse(reason string, override fault.Override, format string, args ...any) (*Call, error) {
	return nil, &Refusal{reason, override, fmt.Sprintf(format, args...)}
}

func (c *Call) answered() bool { return c.State == Succeeded || c.State == Rejected }

func refuseAnswered(c *Call) (*Call, error) {
	if c.State == Succeeded {
		return refuse("ALREADY_ANSWERED", "", "has succeeded already")
	}
	return refuse("ALREADY_ANSWERED", "", "was rejected already")
}

func refuseSent(verb string) (*Call, error) {
	return refuse("ALREADY_STARTED", fault.Force, "may have had its effect, since an attempt has started, so it is too late to %s it", verb)
}

func refuseAmended(c *Call, expected int32) (*Call, error) {
	return refuse(fault.Amended, "", "has an amend_count of %d, not %d", c.Amendments, expected)
}

// Cancel cancels a call that has had no effect that cannot be undone or, with Force, any that has no answer.
type Cancel struct {
	Force  bool
	Reason string
}

func (how Cancel) Apply(c *Call, now Time) (*Call, error) {
	switch {
	case c.answered() && how.Force:
		return refuseAnswered(c)
	case c.answered():
		return refuse("ALREADY_STARTED", "", "has its answer already, so it is too late to cancel it")
	case c.effectsUnknown() && c.State != Cancelled:
		return refuseDamaged()
	case len(c.Steps) > 0:
		return how.applyToSteps(c, now)
	case c.Sent() && !how.Force:
		return refuseSent("cancel")
	default:
		return c.Cancelled(how.Reason, now), nil
	}
}

// Amend replaces the request of a call that has had no effect or, with Force, of any that
// is neither in an attempt nor has succeeded.
type Amend struct {
	// To holds the new request, start time and expiry time.
	To *Call
	// Digest identifies the request that is being replaced.
	Digest []byte
	Force  bool
	// Amendments, if not nil, must be the call's count of them so far.
	Amendments *int32
	// Binding, unless it is empty, names a changed field that a step in force relies on.
	Binding string
}

func (how Amend) Apply(c *Call, _ Time) (*Call, error) {
	switch {
	case c.Erased:
		return nil, ErrErased
	case c.State == Succeeded:
		return refuseAnswered(c)
	case c.State.InAttempt():
		return refuse("ALREADY_STARTED", "", "has an attempt in progress, so it is too late to amend it")
	case how.Binding != "" && c.HasStepInForce():
		return refuse("ALREADY_STARTED", "", "has a step that is started or done, and not undone, so its %s cannot change", how.Binding)
	case c.Sent() && !how.Force:
		return refuseSent("amend")
	case how.Amendments != nil && *how.Amendments != c.Amendments:
		return refuseAmended(c, *how.Amendments)
	default:
		return c.Amended(how.To, how.Digest), nil
	}
}

// Work is what a message from outside the handler says that it is about.
type Work struct {
	ID       string // Empty if the sender does not say.
	Identity string // The store's.
	Attempt  int32  // Zero if the sender does not say. An answer counts whatever its attempt.
}

// checkCurrent refuses a message about anything but the attempt that is in progress.
func (w Work) checkCurrent(c *Call) (err error) {
	switch {
	case w.isOther(c) && w.ID == c.UndoesWorkID(w.Identity):
		_, err = refuse("CANCELLED", "", "is undoing this work")
	case w.isOther(c):
		_, err = refuseOtherWork()
	case !c.State.InAttempt():
		_, err = refuse("NOT_RUNNING", "", "has no attempt in progress")
	case w.Attempt != 0 && w.Attempt != c.Attempts:
		_, err = refuse("NOT_RUNNING", "", "is at attempt %d, not %d", c.Attempts, w.Attempt)
	}
	return err
}

func (w Work) isOther(c *Call) bool { return w.ID != "" && w.ID != c.WorkID(w.Identity) }

func refuseOtherWork() (*Call, error) {
	return refuse("OTHER_WORK", "", "has another work_id: the one given is of earlier work, or is mistaken")
}

func refuseCancelled() (*Call, error) {
	return refuse("CANCELLED", "", "was cancelled before this answer came")
}

func refuseUncounted() (*Call, error) {
	return refuse(fault.Amended, "", "was amended after it was first sent, so an answer must give the amend_count that it got")
}

func refuseStaleRejection() (*Call, error) {
	return refuse("OTHER_WORK", "", "was reopened, and this rejection is from before that: if the new try is rejected too, give its work_id")
}

// Answer settles a call from outside its handler. It counts only for the work and the request
// that it answers, and the first answer wins.
type Answer struct {
	End
	Work
	// Amendments is the count in the request that is answered, or nil if the sender does not say.
	Amendments *int32
	// Retries has the pause that follows the rejection of an undoing.
	Retries Policy
}

func (a Answer) Apply(c *Call, now Time) (*Call, error) {
	switch {
	case c.Erased:
		return nil, ErrErased
	case len(c.Steps) > 0:
		return a.applyToSteps(c, now)
	case c.State == Cancelled && a.Failure != nil && proto.Equal(c.Attempt(c.Attempts).GetFailure(), a.Failure):
		return c, nil // This rejection ended an attempt that had been asked to stop.
	case c.State == Cancelled:
		return refuseCancelled()
	case a.isOther(c):
		return refuseOtherWork()
	case a.Amendments != nil && *a.Amendments != c.Amendments:
		return refuseAmended(c, *a.Amendments)
	case c.Attempts == 0:
		return refuse("NOT_STARTED", "", "has had no attempt, so there is nothing to answer")
	case c.State == a.Next && proto.Equal(c.Result, a.Result) && c.Failure.GetMessage() == a.Failure.GetMessage():
		return c, nil
	case c.answered():
		return refuseAnswered(c)
	case a.Amendments == nil && c.Amendments != c.sentAmendments:
		return refuseUncounted()
	case a.ID == "" && a.Next == Rejected && (c.wasRejectedFor(a.Failure) || (c.Round > 1 && !c.workSent())):
		return refuseStaleRejection()
	default:
		return c.Answered(a.End, now), nil
	}
}

// TooLate reports whether the answer tells of work that a cancel has overtaken, and that nothing will undo.
// Next is what Apply has made of the call: nil if it refused the answer.
func (a Answer) TooLate(c, next *Call) bool {
	if next != nil {
		return !c.forwardOnly && next.forwardOnly && next.Undoing()
	}
	// A call that was reopened after a forced cancel may be rejected before it gets back to the step that was left open.
	i, undo := a.step(c)
	return !undo && (c.State == Cancelled || (c.State == Rejected && i >= 0 && c.Steps[i].State() == StepStarted))
}

// LateAnswer keeps the summary of an answer that came too late. A repeat changes nothing.
// An erased call keeps no summary, so any answer after its first counts as a repeat.
type LateAnswer struct {
	Answer
	Summary string
}

func (a LateAnswer) Apply(c *Call, now Time) (*Call, error) {
	if i, undo := a.step(c); i >= 0 && !undo && (c.State == Cancelled || c.State == Rejected) && c.Steps[i].tried && c.Steps[i].answer == 0 {
		next := c.next()
		next.lateAnswer = a.Summary
		next.keepAnswer(i, a.End, now)
		return next, nil
	}
	// New work is not deduplicated, so only a rejection that names the current work may lead to it.
	rejects := c.State == Cancelled && a.Next == Rejected && a.ID == c.WorkID(a.Identity) && !c.roundRejected
	if !rejects && (c.lateAnswer == a.Summary || (c.Erased && c.lateAnswer != "")) {
		return c, nil
	}
	next := c.next()
	if next.lateAnswer = a.Summary; rejects {
		next.noteRejection(a.Failure)
	}
	return next, nil
}

// Heartbeat says from outside the handler that an attempt goes on.
type Heartbeat struct {
	Work
	Note string
}

func (h Heartbeat) Apply(c *Call, now Time) (*Call, error) {
	if err := h.checkCurrent(c); err != nil {
		return nil, err
	}
	// A fetcher has no other way to learn of a cancel.
	if c.State == Held && (c.CancelRequested || (c.Undoing() && !c.AtUndo())) {
		return refuse("CANCELLED", "", "was cancelled: stop, and answer with what was done")
	}
	return c.HeardFrom(h.Note, now), nil
}

// Retry ends the pause of a retrying call or the wait for a later answer, or reopens a finished call.
type Retry struct {
	Force  bool // It may have been rejected or cancelled.
	Resend bool // It may have succeeded, or await its answer.
	// Delivery says that the call delivers an event, which it can still do after an erasure.
	Delivery bool
}

func (how Retry) Apply(c *Call, now Time) (*Call, error) {
	const reason = "NOT_RETRYABLE"
	switch {
	case c.Erased && !how.Delivery:
		return nil, ErrErased
	case c.effectsUnknown():
		return refuseDamaged()
	case c.State == Queued || c.State == Scheduled:
		return refuse(reason, "", "is queued already")
	case c.State == Awaiting && c.Expired(now):
		return refuse(reason, "", "awaits a callback, and is past its expiry time")
	case c.State == Awaiting && !how.Resend:
		return refuse(reason, fault.Resend, "awaits a callback, and only resend asks again now")
	case c.State == Awaiting: // The work stays the same, so the answer that was awaited still counts.
		return c.Ended(End{Outcome: activev1.Outcome_OUTCOME_CANCELLED, Next: Queued, Free: true}, now), nil
	case c.State.InAttempt():
		return refuse(reason, "", "is running")
	case c.State == Succeeded && c.Expired(now):
		return refuse(reason, "", "has succeeded, and is past its expiry time")
	case c.Expired(now):
		return refuse(fault.Expired, "", "expired at %s: amend its expiry time, and then retry it", c.Expire.Std().UTC().Format(time.RFC3339))
	case c.State == Succeeded && !how.Resend:
		return refuse(reason, fault.Resend, "has succeeded, and only resend reopens it")
	case c.State == Rejected && !how.Force:
		return refuse(reason, fault.Force, "was rejected, and only force reopens it")
	case c.State == Cancelled && !how.Force:
		return refuse(reason, fault.Force, "was cancelled, and only force reopens it")
	default:
		return c.Retried(now), nil
	}
}
