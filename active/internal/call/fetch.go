package call

import "time"

// Fetched returns the call with a new attempt that a fetcher holds. No process owns it, so it outlasts them all.
func (c *Call) Fetched(node string, heartbeatTimeout, timeout time.Duration, now Time) *Call {
	next := c.Started(Claimant{Node: node}, 0, now)
	next.State, next.Heard, next.CallbackTimeout, next.Timeout = Held, now, heartbeatTimeout, timeout
	return next
}

// Deadline is when the attempt of a Held call ends, whatever its heartbeats.
func (c *Call) Deadline() Time {
	return At(c.Attempt(c.Attempts).GetStartTime().AsTime()).Add(c.Timeout)
}

// Working reports whether somebody works on the call who can be waited for: a handler or a fetcher.
func (s State) Working() bool { return s == Running || s == Held }

// AttemptEnd ends one attempt from outside its handler, without an answer to its work.
type AttemptEnd struct {
	Work
	// End is given the call as it is stored.
	End func(*Call) End
}

func (a AttemptEnd) Apply(c *Call, now Time) (*Call, error) {
	end := a.End(c)
	if past := c.Attempt(a.Attempt).GetFailure(); past != nil && past.GetMessage() == end.Failure.GetMessage() {
		return c, nil // A repeat.
	}
	if err := a.checkCurrent(c); err != nil {
		return nil, err
	}
	return c.Ended(end, now), nil
}
