package plan

import (
	"slices"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
)

// Batch is what one commit is asked to do.
type Batch struct {
	// Edits are applied first, in order. Several may be of the same call.
	Edits []Edit
	// Arrivals are new calls. They have no sequence number, id or state yet.
	Arrivals []*call.Call
	// Advances holds, for each arrival that delivers an event, how its subscriber's cursor advances.
	Advances map[*call.Call]Advance
	// Series holds the series of each arrival that belongs to one.
	Series map[*call.Call]*Series
	// QueueLimit is the most unfinished calls that a method may have.
	QueueLimit int64
	// Limits is this process's copy of the limits. If the stored ones differ, no attempt starts.
	Limits limit.Set
	// Counted, unless it is nil, returns a group's number of unfinished calls if that is
	// known already, so that the store need not count them again.
	Counted func(Group) (int64, bool)

	// Routes holds the routes of the methods that have one. Calls follow it until their first attempt.
	Routes map[string]call.Route

	// RestoredAt is as in the settings.
	RestoredAt call.Time

	Claimant call.Claimant
	// Offers, unless it is nil, says what this process can do for the calls at a backend: nil if nothing.
	Offers func(call.Backend) *Offer
	// Workers are some of the idle workers.
	Workers []int64
	// Idle counts all the idle workers of a pool that keeps some in reserve. For any other pool it is zero.
	Idle int
	// Probation keeps suspects from starting.
	Probation bool
	// ReadBytes bounds what is read from each lane, and what is read for the edits: no further
	// call is read once the sizes of those before it add up to this much.
	ReadBytes int

	// Probe asks for a write even if there is nothing to store, to learn whether
	// a store that failed takes writes again.
	Probe bool
}

// Edit asks for a transition of a stored call.
type Edit struct {
	Name       call.Name
	Transition call.Transition
	// Known, if not nil, is a running or held call that is probably the stored revision. The store
	// then checks that it is, which is cheaper than reading it. No other state will do: a queued
	// call gets its due time without a new revision, so an old copy would pass for the stored one.
	Known *call.Call
	// Action, if not nil, goes into the audit trail if the transition changes the call.
	Action *call.Action
}

// A Series is the arrivals of one group that one caller has sent together. They may
// span several batches, and none of them is stored ahead of an earlier one.
type Series struct {
	// Obstacle is set once one of them was busy or has found the queue full. The later
	// ones then get the same answer, unless they only repeat a stored call.
	Obstacle error
}

// Advance moves a subscriber's cursor past one event. It and the arrival that
// delivers the event are stored together, and only if the stored cursor is From. So
// each event is delivered by one call, however many replicas read the feed.
type Advance struct {
	Subscriber string
	From, To   call.Cursor
}

// Subscribers names the subscribers that the batch moves.
func (b *Batch) Subscribers() (names []string) {
	for _, advance := range b.Advances {
		if !slices.Contains(names, advance.Subscriber) {
			names = append(names, advance.Subscriber)
		}
	}
	return names
}
