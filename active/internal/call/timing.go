package call

import (
	"fmt"

	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Expired reports whether it is too late for an attempt to start.
func (c *Call) Expired(now Time) bool { return c.Expire != 0 && now > c.Expire }

// InWindow reports whether the call's start and expiry times allow an attempt to start now.
func (c *Call) InWindow(now Time) bool { return c.Start <= now && !c.Expired(now) }

// AsOf applies the call's start and expiry times: it schedules, queues or ends the
// call, or returns c itself if nothing changes. An attempt that has begun is left alone.
func (c *Call) AsOf(now Time) *Call {
	if c.State.Final() || c.State.InAttempt() {
		return c
	}
	expired, early := c.Expired(now), c.Start > now
	if !expired && early == (c.State == Scheduled) {
		return c
	}
	next := c.next()
	switch {
	case expired && c.Attempts == 0:
		next.finish(Cancelled, c.expiry("expired before an attempt could start"), now)
	case expired && !c.Sent():
		next.finish(Cancelled, c.expiry("expired before an attempt could be sent"), now)
	case expired:
		next.finish(Exhausted, c.expiry(fmt.Sprintf("expired after attempt %d", c.Attempts)), now)
	case early:
		next.State, next.Due = Scheduled, 0
	default:
		next.State = Queued // The planner makes it due if it is first in line.
	}
	return next
}

func (c *Call) expiry(message string) *activev1.Failure {
	if last := c.Attempt(c.Attempts).GetFailure(); last != nil {
		message += ": " + last.GetMessage()
	}
	return &activev1.Failure{Code: int32(codes.DeadlineExceeded), Message: message}
}

// Resting reports whether the call is in the pause before a retry.
func (c *Call) Resting(now Time) bool { return c.State == Retrying && c.Due > now }

// Alarm is when the call next changes by time alone, or zero if it never does.
func (c *Call) Alarm(now Time) Time {
	switch {
	case c.State == Awaiting:
		return c.Heard.Add(c.CallbackTimeout)
	case c.State == Scheduled:
		return c.Start // The start time is never after the expiry time, so it comes first.
	case c.Resting(now) && !c.Expired(c.Due):
		return c.Due
	case c.State.Final() || c.State == Running || c.Expire == 0:
		return 0
	default:
		return c.Expire + 1
	}
}
