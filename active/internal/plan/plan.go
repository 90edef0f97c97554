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
//   - Lanes take turns for the idle workers, and stored calls go before new ones.
//   - No answer is given without a write, which makes a standby confirm whatever
//     the answer rests on.
package plan

import (
	"errors"
	"maps"

	"github.com/orderd/orderd/active/internal/call"
)

// MaxLine is the length of a line at which its object takes no new calls.
const MaxLine = 1000

// Why the planner turns an edit or an arrival down.
var (
	ErrQueueFull = errors.New("the queue is full")
	ErrLineFull  = errors.New("the line is full")
	// ErrBusy means that nothing was decided, and a later batch should ask again.
	ErrBusy = errors.New("another transaction is changing the call's object")
)

// Plan is what becomes of a batch.
type Plan struct {
	Writes
	// Edited and Arrived answer the batch's edits and arrivals, in their order.
	Edited, Arrived []Answer
	// Started holds the calls whose attempts the claimant is to run.
	Started []*call.Call
	// NextLane is the index of the lane whose turn is next.
	NextLane int
	// More is set if calls may be due that the snapshot had no room for.
	More bool
	// Now is the time of the snapshot.
	Now call.Time
}

// Writes are all that the store is to change.
type Writes struct {
	Inserts []*call.Call
	// Updates are each of a different call.
	Updates []Update
	// Tally is the change in the counts of unfinished calls.
	Tally call.Tally
	// Sequence replaces that of the snapshot.
	Sequence call.Sequence
	// Barrier asks for a write that changes no call, as there is no other. The
	// snapshot can show a commit that is not durable yet, such as one that a
	// standby lacks, and only a commit that writes waits for all before it.
	Barrier bool
}

// Update replaces the stored revision of a call.
type Update struct{ Old, New *call.Call }

// Answer is what became of an edit or an arrival.
type Answer struct {
	// Call is the call as the edit left it, even if the edit was refused. For an
	// arrival it is the new call, or the stored one that the arrival repeats.
	Call *call.Call
	// Changed is false if nothing was stored for this edit or arrival.
	Changed bool
	Err     error
}

// Plan decides what the store is to write. It changes neither of its inputs.
func (b *Batch) Plan(snapshot *Snapshot) *Plan {
	p := planner{
		batch: b, snapshot: snapshot, now: snapshot.Now,
		plan: &Plan{
			Writes:  Writes{Tally: call.Tally{}, Sequence: snapshot.Sequence},
			Edited:  make([]Answer, len(b.Edits)),
			Arrived: make([]Answer, len(b.Arrivals)),
			Now:     snapshot.Now,
		},
		updated:   make(map[int64]int, len(b.Edits)),
		lines:     make(map[string]Line, len(b.Arrivals)),
		originals: make(map[OnceKey]*call.Call, len(b.Arrivals)),
	}
	maps.Copy(p.lines, snapshot.Lines)
	maps.Copy(p.originals, snapshot.Originals)

	for i, edit := range b.Edits {
		p.plan.Edited[i] = p.edit(edit)
	}
	p.promote()
	if !snapshot.Halted {
		p.claim()
	}
	for i, arrival := range b.Arrivals {
		p.plan.Arrived[i] = p.admit(arrival)
	}
	p.plan.Barrier = len(p.plan.Inserts)+len(p.plan.Updates) == 0 && (b.Probe || p.plan.Answered() > 0)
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
	idle      []int64 // The workers that new calls may have.
}

func (p *planner) edit(edit Edit) Answer {
	if p.busy(edit.Call) {
		return Answer{Err: ErrBusy}
	}
	c := p.current(edit.Call.Seq)
	if c == nil {
		return Answer{Err: call.ErrNotFound}
	}
	next, err := edit.Transition(c, p.now)
	if err != nil || next == c {
		return Answer{Call: c, Err: err}
	}
	switch {
	case c.State.Final() && !next.State.Final():
		p.join(next)
	case !c.State.Final() && next.State.Final():
		p.leave(next)
	}
	p.update(c, next)
	return Answer{Call: next, Changed: true}
}

func (p *planner) admit(arrival *call.Call) Answer {
	method := arrival.Method
	switch original := p.originals[OnceKeyOf(arrival)]; {
	case p.busy(arrival):
		return Answer{Err: ErrBusy}
	case original != nil:
		if edited := p.current(original.Seq); edited != nil {
			original = edited
		}
		return Answer{Call: original}
	case p.snapshot.Backlog[method].Total()+p.plan.Tally[method].Total() >= p.batch.QueueLimit:
		return Answer{Err: ErrQueueFull}
	case p.lines[arrival.Object()].Length >= MaxLine:
		return Answer{Err: ErrLineFull}
	}

	c := arrival.Accepted(&p.plan.Sequence, p.now)
	if p.join(c); c.Due != 0 && len(p.idle) > 0 {
		c = p.start(c)
		c.Revision = 1 // The call is never stored as queued.
	}
	if c.Once {
		p.originals[OnceKeyOf(c)] = c
	}
	p.plan.Tally.Add(method, c.State, 1)
	p.plan.Inserts = append(p.plan.Inserts, c)
	return Answer{Call: c, Changed: true}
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
	p.plan.Tally.Add(old.Method, old.State, -1)
	p.plan.Tally.Add(next.Method, next.State, 1)
	if i, ok := p.updated[old.Seq]; ok {
		p.plan.Updates[i].New = next
		return
	}
	p.updated[old.Seq] = len(p.plan.Updates)
	p.plan.Updates = append(p.plan.Updates, Update{old, next})
}
