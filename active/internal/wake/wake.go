// Package wake holds the ways in which the runtime's goroutines wait for each other and for time.
package wake

import (
	"context"
	"time"
)

// Tick bounds how late anything is noticed that no signal announces.
const Tick = 250 * time.Millisecond

// A Signal wakes one goroutine. Signals that it has not yet seen count as one.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Raised returns the channel to wait on.
func (s Signal) Raised() <-chan struct{} { return s }

// Sleep waits for d and returns true, or returns false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	// Under synctest, the race detector can crash when two goroutines wait on timers that have already run out.
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
