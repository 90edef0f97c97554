package call

import "time"

// Fetched returns the call with a new attempt that a fetcher holds. No process owns it, so it outlasts them all.
func (c *Call) Fetched(node string, heartbeatTimeout time.Duration, now Time) *Call {
	next := c.Started(Claimant{Node: node}, 0, now)
	next.State, next.Heard, next.CallbackTimeout = Held, now, heartbeatTimeout
	return next
}
