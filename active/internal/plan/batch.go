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
	// Steps holds, for each arrival that delivers an event, how its subscriber's cursor advances.
	Steps map[*call.Call]Step
	// Series holds the series of each arrival that belongs to one.
	Series map[*call.Call]*Series
	// QueueLimit is the most unfinished calls that a method may have.
	QueueLimit int64
	// Limits is this process's copy of the limits. If the stored ones differ, no attempt starts.
	Limits limit.Set
	// Counted, unless it is nil, returns a group's number of unfinished calls if that is
	// known already, so that the store need not count them again.
	Counted func(Group) (int64, bool)

	Claimant call.Claimant
	// Workers are the idle workers. They get calls from Lanes, which take turns in this order.
	// An arrival starts at once only if its lane is among them.
	Workers []int64
	Lanes   []Lane
	// Places says which group's turn is next in each lane.
	Places map[Lane]Place
	// Allowed caps, by method, what this process may start. A method that is missing has no cap.
	Allowed map[string]Allowance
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
	// Known, if not nil, is a running call that is probably the stored revision. The store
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

// Step moves a subscriber's cursor past one event. The step and the arrival that
// delivers the event are stored together, and only if the stored cursor is From. So
// each event is delivered by one call, however many replicas read the feed.
type Step struct {
	Subscriber string
	From, To   call.Cursor
}

// Subscribers names the subscribers that the batch moves.
func (b *Batch) Subscribers() (names []string) {
	for _, step := range b.Steps {
		if !slices.Contains(names, step.Subscriber) {
			names = append(names, step.Subscriber)
		}
	}
	return names
}
