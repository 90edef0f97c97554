package plan

import "github.com/orderd/orderd/active/internal/call"

// Snapshot is the part of a store that a batch depends on. The store takes it
// inside the transaction, and ensures that it stays true until the commit.
type Snapshot struct {
	Now      call.Time
	Sequence call.Sequence
	// Backlog counts the unfinished calls. What other replicas have changed may
	// be missing from it for a moment.
	Backlog call.Tally

	// Unfinished holds the counts that the batch's Uncounted asks for.
	Unfinished map[Group]int64

	// Check and Read hold each call that the batch edits, once. For those in Check, the store only
	// confirms that the revision is the stored one. Those in Read it must read.
	Check, Read []*call.Call
	targets     []target // One for each edit.
	// Calls holds the stored revision of each of those calls that exists.
	Calls map[int64]*call.Call
	// Lines holds, by object, the lines of the edited calls and of the arrivals.
	// A missing entry is the zero Line.
	Lines map[string]Line
	// Originals holds the stored once calls that arrivals repeat.
	Originals map[OnceKey]*call.Call
	// Cursors holds the cursors of the batch's subscribers, except those that another transaction has locked.
	Cursors map[string]call.Cursor
	// Offers holds the backends whose calls may start in this commit. One that is closed has nil.
	Offers map[call.Backend]*Offer
	// Meters holds the meters that Metered names, except those that another transaction has locked.
	Meters map[call.Backend]Meter
	// Ready holds what the batch's Readings have found. A turn without calls may be left out.
	Ready map[Lane][]Turn
	// Halted is set if no attempt may start: the pool is paused, the claimant has
	// no lease, or the batch's limits are not the stored ones.
	Halted bool
	// Busy holds the subjects that this transaction could not lock. The rest of the
	// snapshot may be wrong about them.
	Busy map[string]bool
}

// NewSnapshot returns a snapshot that says which calls to check and read, and which backends to
// serve. Heads has an entry for each of the batch's Names that exists.
func (b *Batch) NewSnapshot(heads map[call.Name]Head, backlog call.Tally) *Snapshot {
	targets := b.targets(heads)
	check, read := b.sort(targets)
	return &Snapshot{
		Backlog:    backlog,
		Offers:     b.offers(backlog),
		Check:      check,
		Read:       read,
		targets:    targets,
		Calls:      make(map[int64]*call.Call, len(b.Edits)),
		Lines:      map[string]Line{},
		Originals:  map[OnceKey]*call.Call{},
		Cursors:    map[string]call.Cursor{},
		Ready:      map[Lane][]Turn{},
		Meters:     map[call.Backend]Meter{},
		Unfinished: map[Group]int64{},
		Busy:       map[string]bool{},
	}
}

// Line describes the unfinished calls of an object.
type Line struct {
	// Length and LastPosition are needed only if a call may join the line. That can be
	// an arrival, or an edited call that the store must read, since an edit may reopen it.
	Length, LastPosition int64
	// Next is the first call in line that the batch does not edit. It is needed
	// only if the batch edits a call of this object.
	Next *call.Call
}

// OnceKey identifies a once call. No two of them have the same.
type OnceKey struct{ Method, Key string }

// OnceKeyOf returns the key by which a once call is deduplicated.
func OnceKeyOf(c *call.Call) OnceKey { return OnceKey{c.Method, c.Key} }

// Subject names what a transaction must lock to change a call: its object or, for a
// call without a key, its id. It is empty for a new call without a key, which needs no lock.
func Subject(c *call.Call) string {
	if c.Keyed {
		return c.Object()
	}
	return c.ID
}
