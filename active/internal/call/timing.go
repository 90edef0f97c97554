package call

import (
	"fmt"

	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// window returns the start and expiry times that apply to the call now. Either may be zero.
func (c *Call) window() (start, expire Time) {
	switch {
	case c.Undoing():
		return 0, 0
	case c.forwardOnly || c.undoRefused:
		return c.Start, 0
	default:
		return c.Start, c.Expire
	}
}

// Expired reports whether it is too late for an attempt to start.
func (c *Call) Expired(now Time) bool {
	_, expire := c.window()
	return expire != 0 && now > expire
}

func (c *Call) early(now Time) bool {
	start, _ := c.window()
	return start > now
}

// InWindow reports whether the call's start and expiry times are known, and allow an attempt to start now.
func (c *Call) InWindow(now Time) bool { return !c.Damaged() && !c.early(now) && !c.Expired(now) }

// outlastsExpiry reports whether the call's attempt goes on past the expiry time.
// All do, except the wait for the answer to a step that can be undone.
func (c *Call) outlastsExpiry() bool {
	return c.State.InAttempt() && (c.State != Awaiting || !c.undoable())
}

// AsOf applies the call's start and expiry times: it schedules, queues, undoes or ends the
// call, or returns c itself if nothing changes. It also fails a damaged call.
func (c *Call) AsOf(now Time) *Call {
	if c.Damaged() && !c.State.Final() {
		return c.failedAsDamaged(now)
	}
	if c.State.Final() || c.outlastsExpiry() {
		return c
	}
	expired, early := c.Expired(now), c.early(now)
	if !expired && (early == (c.State == Scheduled) || c.State.InAttempt()) {
		return c
	}
	next := c.next()
	switch {
	case expired && c.undoable():
		next.withdraw(c.expiry(), true, now)
	case expired && !c.Sent() && len(c.Steps) == 0:
		next.finish(Cancelled, c.expiry(), now)
	case expired:
		next.finish(Exhausted, c.expiry(), now)
	case early:
		next.State, next.Due = Scheduled, 0
	default:
		next.State = Queued // The planner makes it due if it is first in line.
	}
	return next
}

func (c *Call) expiry() *activev1.Failure {
	message := fmt.Sprintf("expired after attempt %d", c.Attempts)
	if c.Attempts == 0 {
		message = "expired before an attempt could start"
	} else if !c.Sent() {
		message = "expired before an attempt could be sent"
	}
	if last := c.Attempt(c.Attempts).GetFailure(); last != nil {
		message += ": " + last.GetMessage()
	}
	return &activev1.Failure{Code: int32(codes.DeadlineExceeded), Message: message}
}

// Resting reports whether the call is in the pause before a retry.
func (c *Call) Resting(now Time) bool { return c.State == Retrying && c.Due > now }

// Alarm is when the call next changes by time alone, or zero if it never does.
func (c *Call) Alarm(now Time) Time {
	switch _, expire := c.window(); {
	case c.Damaged() && !c.State.Final():
		return 1 // Long overdue, which also takes the call out of its lane.
	case c.State == Awaiting && expire != 0 && !c.outlastsExpiry():
		return min(c.Heard.Add(c.CallbackTimeout), expire+1)
	case c.State == Awaiting:
		return c.Heard.Add(c.CallbackTimeout)
	case c.State == Held:
		return min(c.Heard.Add(c.CallbackTimeout), c.Deadline())
	case c.State == Scheduled:
		return c.Start // The start time is never after the expiry time, so it comes first.
	case c.Resting(now) && !c.Expired(c.Due):
		return c.Due
	case c.State.Final() || c.State == Running || expire == 0:
		return 0
	default:
		return expire + 1
	}
}
