package call

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const maxHistory = 10

// A Transition returns the next revision of a call, the call itself if there is
// nothing to do, or an error that says why the change is refused. It is given the
// call as it is stored, and must have no effects, since its commit may fail.
type Transition func(c *Call, now Time) (*Call, error)

// Claimant is the process that starts attempts.
type Claimant struct {
	Owner string // Unique to the process.
	Node  string // The name shown in tickets and logs.
}

// End is how an attempt ended, and what follows from that.
type End struct {
	Outcome  activev1.Outcome
	Result   *anypb.Any
	Failure  *activev1.Failure
	Stack    string
	Progress string
	// Next is the state that the call goes to, unless it was asked to stop.
	Next State
	// Pause is the time until a Retrying call is due, or how long an Awaiting one may go without a heartbeat.
	Pause time.Duration
	// Asked is the part of the pause that the handler has asked for.
	Asked time.Duration
	// Free keeps the attempt from counting against MaxAttempts.
	Free bool
	// Unsent says that the attempt cannot have had any effect.
	Unsent bool
}

// Accepted returns the first revision of a new call, with its ticket id.
func (c *Call) Accepted(sequence *Sequence, now Time) *Call {
	next := c.next()
	next.Seq = sequence.next(now)
	next.ID, next.State, next.Due = newID(next.Seq), Queued, now
	if c.Once {
		next.Round = 1
	}
	// The time in a sequence number can be slightly ahead of the clock, and so past the expiry. No attempt is
	// recorded as starting before its call was accepted, so the clock's time is kept, or a timely one would look late.
	if sequence.Ahead(now) || c.Expired(TimeOf(next.Seq)) {
		next.accepted = now
	}
	return next
}

// DueAt returns the call with another due time. It does not raise the revision,
// since a queued call's ticket does not show that time.
func (c *Call) DueAt(due Time) *Call {
	next := *c
	next.Due = due
	return &next
}

// InOwnQueue returns the call in the queue of its group. That does not raise the revision either.
func (c *Call) InOwnQueue() *Call {
	next := *c
	next.Newcomer = false
	return &next
}

// Refile is the transition for a waiting call whose alarm is due. It returns an unchanged
// copy, which makes the store work out the call's lane and its next alarm again.
func Refile(c *Call, _ Time) (*Call, error) {
	if c.State.Final() || c.State.InAttempt() {
		return c, nil
	}
	return c.DueAt(c.Due), nil
}

// Unchanged is the transition of an edit that is made only to learn what is stored.
func Unchanged(c *Call, _ Time) (*Call, error) { return c, nil }

// Started returns the call with a new attempt running.
func (c *Call) Started(by Claimant, worker int64, now Time) *Call {
	next := c.next()
	next.State, next.Owner, next.Due, next.Progress, next.Newcomer = Running, by.Owner, 0, "", false
	if !c.workSent() {
		next.sentAmendments = c.Amendments
	}
	next.Attempts++
	next.Spent++
	attempt := &activev1.Attempt{Number: next.Attempts, Node: by.Node, Worker: worker, StartTime: timestamppb.New(c.notBeforeAccepted(now).Std())}
	if len(c.Steps) > 0 {
		attempt.Step, attempt.Undo = c.Steps[c.Step].Name, c.AtUndo()
		next.stepStarted(now)
	}
	kept := c.History[max(0, len(c.History)-maxHistory+1):]
	next.History = append(slices.Clip(kept), attempt)
	return next
}

// WithProgress returns the call with a new progress note.
func (c *Call) WithProgress(note string) *Call {
	next := c.next()
	next.Progress = note
	return next
}

// Ended returns the call after its attempt has ended. If end.Next is Awaiting, only
// the handler has returned, and the attempt stays open until the answer comes.
func (c *Call) Ended(end End, now Time) *Call {
	next := c.next()
	next.Owner, next.CancelRequested, next.CancelReason, next.NotBefore = "", false, "", 0
	if end.Progress != "" {
		next.Progress = end.Progress
	}
	if c.CancelRequested && end.Next != Succeeded {
		if end.Next == Rejected {
			next.noteRejection(end.Failure)
		}
		end.Next = Cancelled
		if end.Outcome == activev1.Outcome_OUTCOME_ERROR || end.Outcome == activev1.Outcome_OUTCOME_UNSPECIFIED {
			end.Outcome = activev1.Outcome_OUTCOME_CANCELLED
		}
	}
	if end.Next == Awaiting && c.Undoing() && !c.AtUndo() { // The undoing does not wait for a later answer.
		end.Next, end.Outcome = Cancelled, activev1.Outcome_OUTCOME_CANCELLED
	}
	if end.Next == Awaiting {
		next.State, next.Heard, next.CallbackTimeout = Awaiting, now, end.Pause
		return next
	}
	next.record(end, now)
	if end.Free {
		next.Spent--
	}
	if end.Unsent {
		next.unsent++
	}
	if end.Outcome != activev1.Outcome_OUTCOME_RELEASED {
		next.Suspect = lostTwice(next.History)
	}

	switch {
	case len(c.Steps) > 0:
		next.stepEnded(end, now)
	case end.Next == Cancelled:
		next.finish(Cancelled, cancellation(c.CancelReason), now)
	default:
		next.follow(end, now)
	}
	return next
}

// follow puts the call into the state that the end of its attempt asks for.
func (c *Call) follow(end End, now Time) {
	switch end.Next {
	case Queued:
		// The attempt was released through no fault of the call, so the call goes back
		// ahead of those that have waited less long.
		c.State, c.Due = Queued, min(c.WaitingSince(), now)
	case Retrying:
		c.State, c.Due = Retrying, now.Add(end.Pause)
		if end.Asked > 0 {
			c.NotBefore = now.Add(end.Asked)
		}
	default:
		c.Result = end.Result
		c.finish(end.Next, end.Failure, now)
	}
}

// Answered returns a call without steps finished by an answer that did not come from its
// handler. If an attempt is still open, that answer ends it.
func (c *Call) Answered(end End, now Time) *Call {
	if c.State.InAttempt() {
		return c.Ended(end, now)
	}
	next := c.next()
	next.Result = end.Result
	next.finish(end.Next, end.Failure, now)
	return next
}

// HeardFrom returns the call after a heartbeat. A note that is not empty becomes its progress.
func (c *Call) HeardFrom(note string, now Time) *Call {
	next := c.next()
	next.Heard, next.Progress = now, cmp.Or(note, c.Progress)
	return next
}

// Cancelled returns a call without steps cancelled or, if somebody works on it, asked to stop.
// It returns c itself if either has already happened. The reason may be empty.
func (c *Call) Cancelled(reason string, now Time) *Call {
	if c.State == Cancelled || c.CancelRequested {
		return c
	}
	next := c.next()
	switch c.State {
	case Running, Held:
		next.CancelRequested, next.CancelReason = true, reason
		return next
	case Awaiting:
		next.record(End{Outcome: activev1.Outcome_OUTCOME_CANCELLED}, now)
	}
	next.finish(Cancelled, cancellation(reason), now)
	return next
}

// Amended returns the call with the request, person, priority, start time and expiry time of by.
// The digest identifies the request that is being replaced.
func (c *Call) Amended(by *Call, digest []byte) *Call {
	next := c.next()
	next.Request, next.Priority, next.Start, next.Expire = by.Request, by.Priority, by.Start, by.Expire
	next.Person = by.Person
	if next.Amendments++; c.Amendments == 0 {
		next.FirstDigest = digest
	}
	return next
}

// Retried returns a Retrying call due now, or a finished one queued with a
// full set of attempts and without its result or failure.
func (c *Call) Retried(now Time) *Call {
	next := c.next()
	switch {
	case !c.State.Final():
		next.Due = now
	case len(c.Steps) > 0:
		next.retrySteps(now)
	default:
		next.renewIfRejected()
		next.reopen(now)
	}
	return next
}

// reopen queues a finished call.
func (c *Call) reopen(now Time) {
	c.keepReason()
	c.State, c.Due, c.Spent, c.Finished = Queued, now, 0, 0
	c.Result, c.Failure, c.lateAnswer, c.damaged = nil, nil, "", false
	c.keepReason()
}

func (c *Call) next() *Call {
	next := *c
	next.Revision++
	next.Steps = slices.Clone(c.Steps)
	return &next
}

func (c *Call) record(end End, now Time) {
	past, attempt := c.History, &activev1.Attempt{Number: c.Attempts}
	if last := len(past) - 1; last >= 0 { // A damaged history is empty.
		past, attempt = past[:last], proto.CloneOf(past[last])
	}
	attempt.Outcome, attempt.Failure, attempt.Stack = end.Outcome, end.Failure, end.Stack
	attempt.EndTime = timestamppb.New(c.notBeforeAccepted(now).Std())
	c.History = append(slices.Clip(past), attempt)
}

func (c *Call) finish(state State, failure *activev1.Failure, now Time) {
	if c.State.Final() {
		c.keepReason()
	}
	c.State, c.Failure, c.Due, c.Finished = state, failure, 0, c.notBeforeAccepted(now)
}

// notBeforeAccepted keeps a call's times in order, even if the clock steps back.
func (c *Call) notBeforeAccepted(now Time) Time { return max(now, c.AcceptTime()) }

func cancellation(reason string) *activev1.Failure {
	return &activev1.Failure{Code: int32(codes.Canceled), Message: cmp.Or(reason, "cancelled on request")}
}

func lostTwice(history []*activev1.Attempt) bool {
	lost := 0
	for _, attempt := range slices.Backward(history) {
		if attempt.GetOutcome() == activev1.Outcome_OUTCOME_LOST {
			lost++
		} else if attempt.GetOutcome() != activev1.Outcome_OUTCOME_RELEASED {
			break
		}
	}
	return lost >= 2
}
