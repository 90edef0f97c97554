// Package store defines what the queue asks of a database.
//
// The rules live here, in Go, and the databases only keep rows:
//
//   - A [Call] is an immutable value. Its transitions return the next revision.
//   - A [Change] is stored only over the revision that it was made from. That one
//     comparison fences replaced workers, dead nodes and repeated commits alike.
//   - [Batch.Plan] decides what is accepted and who runs what, from a [Survey]
//     that the database takes inside the transaction.
//
// What a database adds is the line: of an object's unfinished calls only the
// first has a due time, and the transaction that finishes it promotes the next.
package store

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Store keeps calls. Its methods may be called concurrently, except that a
// process makes one Commit at a time.
type Store interface {
	// Now is the store's clock, which replicas agree on.
	Now() Time
	// Commit stores a batch in one synced transaction. After an error it may or
	// may not be stored, unless the error is ErrRefused.
	Commit(context.Context, *Batch) (*Result, error)
	// Get returns a call, or ErrNotFound.
	Get(ctx context.Context, seq int64) (*Call, error)
	// GetAll returns those of the calls that exist, in any order.
	GetAll(ctx context.Context, seqs []int64) ([]*Call, error)
	// Find returns the once call of a method and key, or ErrNotFound.
	Find(ctx context.Context, method, key string) (*Call, error)
	// List returns calls, newest first.
	List(context.Context, Filter) (Page, error)
	// Claims returns the running calls that are owner's or whose owner is gone.
	Claims(ctx context.Context, owner string) ([]Claim, error)
	// Stats costs the same however many calls there are.
	Stats(context.Context) (Stats, error)
	// SetPaused stops or resumes claims by every process.
	SetPaused(ctx context.Context, paused bool) error
	// Sweep deletes at most limit calls that finished before a time and are not
	// once calls, and says how many.
	Sweep(ctx context.Context, before Time, limit int) (int, error)
	// Count returns the number of calls, by reading all of them.
	Count(context.Context) (int, error)
	// Load fills an empty store with the calls of another: all of them or none.
	Load(context.Context, iter.Seq2[[]*Call, error]) error
	Close() error
}

// Shared is a Store that several processes use at once.
type Shared interface {
	Store
	// Renew keeps owner's claims its own for the term. A term of zero gives them up.
	Renew(ctx context.Context, owner string, term time.Duration) error
	// Owners counts the processes that hold a lease.
	Owners(context.Context) (int, error)
	// Revisions returns the revision of each of these calls that exists.
	Revisions(ctx context.Context, seqs []int64) (map[int64]int64, error)
	// Hints calls hint soon after another process has committed, until ctx ends.
	// Hints get lost: they save time, and polling is the guarantee.
	Hints(ctx context.Context, hint func())
}

var (
	ErrNotFound = errors.New("no such call")
	ErrNotEmpty = errors.New("the store is not empty")
	// ErrRefused means that the database works but objects to something in the
	// batch, none of which was stored.
	ErrRefused = errors.New("the database refused the batch")
)

// Claim names a running attempt.
type Claim struct {
	Seq      int64
	Attempt  int32
	Revision int64
}

// Stats describes the unfinished calls.
type Stats struct {
	Paused bool
	// Tally has an entry for every method that has a call, finished or not.
	Tally Tally
	// Oldest is when each method's oldest unfinished call was accepted.
	Oldest map[string]Time
}

// Tally counts unfinished calls by method.
type Tally map[string]Counts

// Counts are the unfinished calls of one method.
type Counts struct{ Queued, Running, Retrying int64 }

// Total is the sum over the states.
func (c Counts) Total() int64 { return c.Queued + c.Running + c.Retrying }

// Add counts n calls of a method in a state. A final state only names the method.
func (t Tally) Add(method string, state State, n int64) {
	counts := t[method]
	switch state {
	case Queued:
		counts.Queued += n
	case Running:
		counts.Running += n
	case Retrying:
		counts.Retrying += n
	}
	t[method] = counts
}

// Merge adds the counts of other.
func (t Tally) Merge(other Tally) {
	for method, more := range other {
		counts := t[method]
		t[method] = Counts{counts.Queued + more.Queued, counts.Running + more.Running, counts.Retrying + more.Retrying}
	}
}
