// Package call says what a call is and how it changes.
//
// A [Call] is an immutable value, and each transition returns its next revision.
// Nothing here knows of other calls. The unfinished calls that share a service and
// a key form a line, and run one at a time; package plan decides a call's place in
// its line and when it may run.
package call

import (
	"errors"
	"strings"
)

// ErrNotFound means that the store has no such call.
var ErrNotFound = errors.New("no such call")

// State is where a call stands. The numbers are stored, and SQL relies on them.
type State int16

const (
	Queued State = iota + 1
	Running
	Retrying
	Succeeded
	Rejected  // Its handler returned an error that is not retried.
	Exhausted // Its attempts ran out.
	Cancelled

	// These are unfinished, so their numbers must be below that of Succeeded.
	Scheduled State = -1 // Its start time has not come.
	Awaiting  State = -2 // Its handler has returned, and said that the answer comes later.
	Held      State = -3 // A fetcher has taken its work, and has yet to answer.
)

// States lists every state.
var States = []State{Queued, Running, Retrying, Succeeded, Rejected, Exhausted, Cancelled, Scheduled, Awaiting, Held}

// Final reports whether the call has finished, and so has left its line.
func (s State) Final() bool { return s >= Succeeded }

// InAttempt reports whether the call's last attempt has yet to end.
func (s State) InAttempt() bool { return s == Running || s == Awaiting || s == Held }

// Call is one revision of a stored call. It is never changed once it is shared.
type Call struct {
	Seq     int64
	ID      string
	Method  string
	Keyed   bool // False if the method has no key. Such a call is in no line.
	Key     string
	Group   string
	Person  string // Whom the call is about, in lower case. Lists go by it.
	Once    bool   // True for a "once call": the only one with its method and key, kept for ever and reported in the feed.
	Request []byte
	Trace   string // The caller's span.

	// Backend names the backend that the call is at, or was last at.
	Backend  string
	Priority Priority

	State    State
	Revision int64
	// Attempts counts every attempt that has started.
	Attempts int32
	// Spent counts attempts against MaxAttempts. One that ends in a shutdown or
	// while its backend fails everything is refunded, and RetryTicket resets the count.
	Spent int32
	// Position orders the calls of one line.
	Position int64
	// Due is when a queued or retrying call can be claimed. It is zero in any other
	// state, and while an earlier call of its line is unfinished.
	Due Time
	// Suspect is set if the last two attempts were lost, which may mean that the
	// call kills the process that runs it.
	Suspect  bool
	Owner    string // The process that is running the call, if any.
	Finished Time

	Detail
}

// Object names the call's line: its service and key. It is empty without a key.
func (c *Call) Object() string {
	if !c.Keyed {
		return ""
	}
	return ServiceOf(c.Method) + c.Key
}

// Queue names the queue of its lane in which the call waits. The common one has no name.
func (c *Call) Queue() string {
	if c.Newcomer && c.State == Queued && c.Due != 0 {
		return ""
	}
	return c.Group
}

// ServiceOf returns the part of a full method name that names its service, with the slash after it.
func ServiceOf(method string) string { return method[:strings.LastIndexByte(method, '/')+1] }

// AcceptTime is when the call was accepted.
func (c *Call) AcceptTime() Time {
	if c.accepted != 0 {
		return c.accepted
	}
	return TimeOf(c.Seq)
}

// WaitingSince is when the call could first have run: its acceptance or its start time.
func (c *Call) WaitingSince() Time { return max(c.AcceptTime(), c.Start) }

// Claim identifies an attempt by the process that started it and its number.
type Claim struct {
	Owner   string
	Attempt int32
}

// Claim names the running attempt. It is zero if the call does not run.
func (c *Call) Claim() Claim {
	if c.State != Running {
		return Claim{}
	}
	return Claim{c.Owner, c.Attempts}
}

// Worker returns the number of the last attempt's worker.
func (c *Call) Worker() int64 { return c.Attempt(c.Attempts).GetWorker() }

// Size is an upper bound on the bytes of the call in a reply, a batch or a row.
// It must not be too low. PostgreSQL stops a read once its rows reach a limit in
// bytes, and Go code detects that by adding up Size to the same limit.
func (c *Call) Size() int {
	const framing = 256
	return framing + len(c.Method) + len(c.Key) + len(c.Group) + len(c.Person) + len(c.Request) + c.size()
}
