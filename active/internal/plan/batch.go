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
	// Arrivals are new calls, with only what their callers know filled in.
	Arrivals []*call.Call
	// Steps holds, for each arrival that delivers an event, how it moves its subscriber on.
	Steps map[*call.Call]Step
	// Barred holds the arrivals that are to find no room, each with its error.
	Barred map[*call.Call]error
	// QueueLimit is the most unfinished calls that a method may have.
	QueueLimit int64
	// Limits are those that the process knows of. If the store has others, nothing starts.
	Limits limit.Set
	// Counted holds the unfinished calls of some groups, which the store then need not count.
	Counted map[Group]int64

	Claimant call.Claimant
	// Workers are idle and want calls from Lanes, which take turns in this order.
	// An arrival starts at once only if its lane is among them.
	Workers []int64
	Lanes   []Lane
	// Places says whose turn it is in each lane.
	Places map[Lane]Place
	// Room is how many attempts may start of each method that has such a bound.
	Room map[string]int
	// Held names, by method, groups that may start nothing.
	Held map[string][]string
	// LaneBytes bounds what is read from a lane: no further call is read once the
	// sizes of those before it add up to this much.
	LaneBytes int

	// Probe asks for a write even if there is nothing to store, to learn whether
	// a store that failed takes writes again.
	Probe bool
}

// Edit asks for a transition of a stored call.
type Edit struct {
	// Call is any revision of the call. The transition is given the stored one.
	Call       *call.Call
	Transition call.Transition
	// Current says that Call is probably the stored revision. The store then
	// checks that it is, which is cheaper than reading it.
	Current bool
	// Action, if not nil, goes into the audit trail if the transition changes the call.
	Action *call.Action
}

// Step moves a subscriber past one event. The arrival that delivers the event is
// stored only with its step, and only if the subscriber stands at From. So each
// event is delivered by one call, however many replicas read the feed.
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

// Edited returns each call that the batch edits, once: those that the store
// needs only to check, and those that it must read.
//
// Only a running call can be checked. A queued one gets its due time without a
// new revision, so an old copy of it would pass for the stored one.
func (b *Batch) Edited() (check, read []*call.Call) {
	checkable := make(map[int64]*call.Call, len(b.Edits))
	for _, edit := range b.Edits {
		c := edit.Call
		if earlier, seen := checkable[c.Seq]; !edit.Current || c.State != call.Running || (seen && earlier != c) {
			c = nil
		}
		checkable[edit.Call.Seq] = c
	}
	for _, edit := range b.Edits {
		switch c, first := checkable[edit.Call.Seq]; {
		case c != nil:
			check = append(check, c)
		case first:
			read = append(read, edit.Call)
		}
		delete(checkable, edit.Call.Seq)
	}
	return check, read
}
