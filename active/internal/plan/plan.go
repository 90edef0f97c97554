// Package plan decides what a commit writes.
//
// [Batch.Plan] is a function from a [Snapshot] to a [Plan]. It does no I/O and
// has no clock, and the stores execute its writes without adding any of their
// own. So each of these rules is written once:
//
//   - An edit is made to the call as it is stored, never to an older copy.
//   - Of the unfinished calls of an object, only the first has a due time. The
//     plan that finishes it makes the next one due.
//   - A call that is accepted or reopened goes to the back of its line.
//   - A once call is stored once, and is answered even when the queue is full.
//   - A call that finishes or is reopened makes an event, if it is a once call.
//   - An action that changes a call makes an audit entry. A refused undoing that lets a call go on makes both.
//   - No text is ever added to an erased call, or to its audit entries.
//   - No attempt starts outside the window of its call's start and expiry times.
//   - Backends take turns for the idle workers, and so do the lanes of a backend and the
//     groups in a lane. Stored calls go before new ones.
//   - A call follows its method's route until its first attempt.
//   - A change of the settings is made to those that are stored, and makes an audit entry.
//   - No attempt starts, and no call is accepted, past a limit. An event's delivery is always accepted.
//   - No answer is given without a write. The write makes the commit wait until a
//     standby has everything that the answer is based on.
package plan

import (
	"errors"
	"maps"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

// MaxLine is the length of a line at which its object takes no new calls.
const MaxLine = 1000

// The reasons for which the planner refuses an edit or an arrival.
var (
	ErrQueueFull = errors.New("the queue is full")
	ErrLineFull  = errors.New("the line is full")
	ErrOutOfStep = errors.New("the subscriber does not stand before this event")
	// ErrBusy means that nothing was decided, and a later batch should ask again.
	ErrBusy = errors.New("another transaction is changing the call's object, or the batch has no room for the call")
)

// Plan is the outcome of a batch: what to write, and what to tell those who asked.
type Plan struct {
	Writes
	// Edited and Arrived answer the batch's edits and arrivals, in their order.
	Edited, Arrived []Answer
	// Finished holds each call that has just reached a final state, or changed from one to another.
	Finished []*call.Call
	// Started holds the calls whose attempts begin, and Claims has an entry for each.
	Started []*call.Call
	Claims  []Claim
	// Places holds the new place of each lane whose turn has advanced.
	Places map[Lane]Place
	// Unfinished holds the counts of unfinished calls of the groups that were counted or have changed, after this plan's changes.
	Unfinished map[Group]int64
	// Obstacles holds what the caller is to store in each series that has met an obstacle.
	Obstacles map[*Series]error
	// More is set if another batch could start more calls at once.
	More bool
	// Again, unless it is zero, is how soon a limit or the pacing will let more calls start.
	Again time.Duration
}

// Writes are all that the store is to change.
type Writes struct {
	Now     call.Time // The time of the snapshot.
	Inserts []*call.Call
	// Updates are each of a different call.
	Updates []Update
	// Events are appended to the feed, with the time of the snapshot.
	Events []call.Event
	// Audit is appended to the audit trail.
	Audit []call.AuditEntry
	// Cursors holds the new cursor of each subscriber that has advanced.
	Cursors map[string]call.Cursor
	// NextStarts holds when the next start is allowed, for each backend or whole method with a rate that started calls.
	NextStarts map[call.Backend]call.Time
	// Tally is the change in the counts of unfinished calls.
	Tally call.Tally
	// Sequence replaces that of the snapshot.
	Sequence call.Sequence
	// Barrier asks for a dummy write, because the plan has no real one. The snapshot
	// can show a commit that is not durable yet, such as one that a standby lacks.
	// Only a transaction that writes waits for all earlier commits to become durable.
	Barrier bool
}

// Update replaces the stored revision of a call.
type Update struct{ Old, New *call.Call }

// Erases reports whether the update erases the call. The store must then also drop the
// notes of all audit entries about calls with its key, those in the same writes included,
// but for the entries of erasures.
// It goes by the key because an entry outlives a call that the retention has deleted.
func (u Update) Erases() bool { return u.New.Erased && !u.Old.Erased }

// Answer is what became of an edit or an arrival.
type Answer struct {
	// Call is the call as the edit left it, even if the edit was refused. For an
	// arrival it is the new call, or the stored one that the arrival repeats.
	Call *call.Call
	// Changed is false if the transition changed nothing, or the arrival was not stored.
	Changed bool
	// EndsAttempt is set if the transition or an expiry ended the call's last attempt.
	EndsAttempt bool
	Err         error
	// Unread is the size of the edit's call, if Err is ErrBusy because the batch had no room to read it.
	Unread int
}

// Plan decides what the store is to write. It changes neither of its inputs.
func (b *Batch) Plan(snapshot *Snapshot) *Plan {
	edits, arrivals := len(b.Edits), len(b.Arrivals)
	p := planner{
		batch: b, snapshot: snapshot, now: snapshot.Now,
		plan: &Plan{
			Writes: Writes{
				Now: snapshot.Now, Sequence: snapshot.Sequence,
				Inserts: make([]*call.Call, 0, arrivals), Updates: make([]Update, 0, edits), Events: make([]call.Event, 0, edits),
				Tally: call.Tally{}, Cursors: map[string]call.Cursor{}, NextStarts: map[call.Backend]call.Time{},
			},
			Finished:   make([]*call.Call, 0, edits),
			Claims:     make([]Claim, 0, arrivals),
			Started:    make([]*call.Call, 0, arrivals),
			Places:     map[Lane]Place{},
			Unfinished: map[Group]int64{},
			Obstacles:  map[*Series]error{},
			Edited:     make([]Answer, edits),
			Arrived:    make([]Answer, arrivals),
		},
		updated:   make(map[int64]int, edits),
		lines:     make(map[string]Line, arrivals),
		originals: make(map[OnceKey]*call.Call, arrivals),
		backlog:   map[string]int64{},
		rooms:     newRooms(b, snapshot),
		unread:    map[call.Backend]bool{},
	}
	for at, counts := range snapshot.Backlog {
		p.backlog[at.Method] += counts.Total()
	}
	maps.Copy(p.lines, snapshot.Lines)
	maps.Copy(p.originals, snapshot.Originals)
	maps.Copy(p.plan.Unfinished, snapshot.Unfinished)

	for i, edit := range b.Edits {
		p.plan.Edited[i] = p.edit(edit, snapshot.targets[i])
	}
	p.promote()
	if !snapshot.Halted && b.Offers != nil {
		p.claim()
	}
	for i, arrival := range b.Arrivals {
		p.plan.Arrived[i] = p.admit(arrival)
		p.obstruct(arrival, p.plan.Arrived[i].Err)
	}
	writes := len(p.plan.Inserts)+len(p.plan.Updates) > 0
	// After a plan that changes nothing, another would read the same calls again.
	p.plan.More = p.plan.More || (len(p.unread) > 0 && writes)
	if !snapshot.Halted {
		p.meter()
	}
	p.plan.Barrier = !writes && (b.Probe || p.plan.Answered() > 0)
	return p.plan
}

// Answered counts the edits and arrivals that the plan has decided.
func (p *Plan) Answered() (count int) {
	for _, answers := range [][]Answer{p.Edited, p.Arrived} {
		for _, answer := range answers {
			if !errors.Is(answer.Err, ErrBusy) {
				count++
			}
		}
	}
	return count
}

// planner holds the snapshot as the plan so far has changed it.
type planner struct {
	batch    *Batch
	snapshot *Snapshot
	now      call.Time
	plan     *Plan

	updated   map[int64]int // By sequence number, the index in plan.Updates.
	lines     map[string]Line
	originals map[OnceKey]*call.Call
	backlog   map[string]int64 // The unfinished calls of each method.

	rooms  *rooms
	unread map[call.Backend]bool // These have room left, and a lane that may hold more calls than were read.
}

func (p *planner) edit(edit Edit, target target) Answer {
	if target.unread > 0 || (target.Call != nil && p.busy(target.Call)) {
		return Answer{Err: ErrBusy, Unread: target.unread}
	}
	var c *call.Call
	if target.Call != nil {
		c = p.current(target.Seq)
	}
	if c == nil {
		return Answer{Err: call.ErrNotFound}
	}
	c, inAttempt := c.AfterRestore(p.batch.RestoredAt), c.State.InAttempt()
	c = p.change(c, c.AsOf(p.now))
	next, err := edit.Transition(c, p.now)
	changed := err == nil && next != c
	if changed {
		if edit.Action != nil {
			p.audit(c, next, *edit.Action)
		}
		if event, action, resumed := next.Resumption(c); resumed {
			p.plan.Events = append(p.plan.Events, event)
			p.audit(c, next, action)
		}
		c = p.change(c, p.routed(next.AsOf(p.now)))
	}
	return Answer{Call: c, Changed: changed, EndsAttempt: inAttempt && !c.State.InAttempt(), Err: err}
}

func (p *planner) audit(c, next *call.Call, action call.Action) {
	if c.Erased {
		action.Note = ""
	}
	erasure := Update{c, next}.Erases()
	p.plan.Audit = append(p.plan.Audit, call.AuditEntry{Time: p.now, Action: action, Seq: c.Seq, Ticket: c.ID, Key: c.Key, Erasure: erasure})
}

// change replaces c with next. If that finishes or reopens the call, it also updates the line and adds an event.
func (p *planner) change(c, next *call.Call) *call.Call {
	if next == c {
		return c
	}
	if next.Erased {
		next = next.Redacted()
	}
	switch {
	case c.State.Final() && !next.State.Final():
		p.join(next)
		p.recount(next, 1)
	case !c.State.Final() && next.State.Final():
		p.leave(next)
		p.recount(next, -1)
	}
	if next.State != c.State && (c.State.Final() || next.State.Final()) {
		p.announce(next)
	}
	p.update(c, next)
	return next
}

// announce records that a call has finished, or was reopened.
func (p *planner) announce(c *call.Call) {
	if c.State.Final() {
		p.plan.Finished = append(p.plan.Finished, c)
	}
	if c.Once {
		p.plan.Events = append(p.plan.Events, c.Event())
	}
}

func (p *planner) admit(arrival *call.Call) Answer {
	advance, delivers := p.batch.Advances[arrival]
	switch original, full := p.originals[OnceKeyOf(arrival)], p.full(arrival); {
	case p.busy(arrival):
		return Answer{Err: ErrBusy}
	case delivers && !p.standsAt(advance):
		return Answer{Err: ErrOutOfStep}
	case original != nil:
		if edited := p.current(original.Seq); edited != nil {
			original = edited
		}
		return Answer{Call: original}
	case full != nil && !delivers: // To refuse one event would hold up all that follow it.
		return Answer{Err: full}
	}

	c := arrival.Accepted(&p.plan.Sequence, p.now).AsOf(p.now)
	if c.State.Final() {
		p.announce(c)
	} else {
		p.join(c)
		p.recount(c, 1)
	}
	if !p.unread[c.At()] && p.mayStart(c) {
		c = p.start(c)
	}
	c.Revision = 1 // The states that it went through on the way here were never stored.
	if delivers {
		p.plan.Cursors[advance.Subscriber] = advance.To
	}
	if c.Once {
		p.originals[OnceKeyOf(c)] = c
	}
	p.plan.Tally.Add(c.At(), c.State, 1)
	p.plan.Inserts = append(p.plan.Inserts, c)
	return Answer{Call: c, Changed: true}
}

func (p *planner) standsAt(advance Advance) bool {
	cursor, moved := p.plan.Cursors[advance.Subscriber]
	if !moved {
		cursor = p.snapshot.Cursors[advance.Subscriber]
	}
	return cursor != "" && cursor == advance.From
}

func (p *planner) busy(c *call.Call) bool {
	return len(p.snapshot.Busy) > 0 && p.snapshot.Busy[Subject(c)]
}

// current returns an edited or updated call as the plan has it so far, or nil.
func (p *planner) current(seq int64) *call.Call {
	if i, ok := p.updated[seq]; ok {
		return p.plan.Updates[i].New
	}
	return p.snapshot.Calls[seq]
}

// update records a change. Several changes of one call make one write.
func (p *planner) update(old, next *call.Call) {
	p.plan.Tally.Add(old.At(), old.State, -1)
	p.plan.Tally.Add(next.At(), next.State, 1)
	if i, ok := p.updated[old.Seq]; ok {
		p.plan.Updates[i].New = next
		return
	}
	p.updated[old.Seq] = len(p.plan.Updates)
	p.plan.Updates = append(p.plan.Updates, Update{old, next})
}
