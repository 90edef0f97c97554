// Package store defines what the runtime asks of a database.
//
// A store has no rules of its own. To write, it reads what a change depends on,
// has package plan decide, and executes the writes that it is given. Every read
// belongs to a [Class], which its context names.
package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/plan"
)

// Store keeps calls. Its methods may be called concurrently, except that a
// process makes one Commit at a time. They return soon after their context ends.
type Store interface {
	// Now is the store's clock, which replicas agree on.
	Now() call.Time
	// Commit plans a batch and stores the plan, in one durable transaction. After
	// an error the plan may or may not be stored, unless the error is ErrRefused.
	Commit(context.Context, *plan.Batch) (*plan.Plan, error)
	// Adjust plans a change of the settings and stores it, in one durable transaction. No
	// claim that goes by the old settings commits after it has returned the new ones.
	Adjust(context.Context, plan.Adjustment) (plan.Settings, error)
	// Settings returns what the store holds besides calls.
	Settings(context.Context) (plan.Settings, error)

	// Get returns a call, or call.ErrNotFound. Like every read of a call, an entry or an
	// event, it returns only what is as durable as a commit.
	Get(context.Context, call.Name) (*call.Call, error)
	// GetMany returns those of the calls that exist, in the order asked for. It
	// stops once their sizes add up to bytes.
	GetMany(ctx context.Context, seqs []int64, bytes int) ([]*call.Call, error)
	// List returns calls, newest first.
	List(context.Context, Filter) (Page, error)
	// Search returns the sequence numbers of the calls that a job has to edit.
	Search(context.Context, Search) ([]int64, error)
	// Claims returns the running calls that are owner's or whose owner is gone.
	Claims(ctx context.Context, owner string) ([]Claim, error)
	// Audit returns entries of the audit trail, newest first.
	Audit(context.Context, AuditFilter) ([]call.AuditEntry, error)
	// Stats costs the same however many calls there are.
	Stats(context.Context) (Stats, error)
	// Backlogs returns the n groups of a method that have the most due calls, most
	// first. It reads every due call.
	Backlogs(ctx context.Context, method string, n int) ([]Backlog, error)
	// Outlines visits some unfinished calls, oldest first, with only what [ScanOutline] reads.
	// It reads every call that it passes over, and so has no timeout.
	Outlines(ctx context.Context, which Oldest, visit func(*call.Call)) error

	// Publish makes the events committed so far readable, and returns the number and tag of the last entry.
	Publish(context.Context) (Entry, error)
	// Entries returns at most limit entries of the feed, from the one with a number on.
	Entries(ctx context.Context, from int64, limit int) ([]Entry, error)

	// Sweep deletes at most limit rows of each kind that have expired, and reports
	// whether there may be more.
	Sweep(ctx context.Context, before Cutoffs, limit int) (more bool, _ error)
	// Maintain keeps the store's own files and tables in shape. It changes no call.
	Maintain(context.Context) error

	// Count returns the number of calls, by reading all of them.
	Count(context.Context) (int, error)
	// Load fills an empty store with the contents of another: all of them or none.
	Load(context.Context, Contents) error
	Close() error
}

// Cutoffs are the times before which things have expired.
type Cutoffs struct {
	Calls  call.Time // For the finish of a call that is not a once call.
	Events call.Time
	Audit  call.Time
}

// Entry is the events of one commit, in its place in the feed.
//
// The first entry only marks where the feed begins. It is empty or has expired,
// and is kept so that a cursor at its end can be told from one that is too old.
type Entry struct {
	Number int64
	// Tag is random. After a restore, numbers are given out again, but not with the same tags.
	Tag    int64
	Time   call.Time
	Events []byte // As call.EncodeEvents writes them.
}

// Shared is a Store that several processes use at once.
type Shared interface {
	Store
	// Renew keeps owner's claims its own for the term. A term of zero gives them up.
	Renew(ctx context.Context, owner string, term time.Duration) error
	// Owners counts the processes that hold a lease.
	Owners(context.Context) (int, error)
	// Versions returns the version of each of these calls that exists.
	Versions(ctx context.Context, seqs []int64) (map[int64]Version, error)
	// Hints calls hint soon after another process has committed, until ctx ends.
	// A hint only saves time. It can get lost, so the runtime polls as well.
	Hints(ctx context.Context, hint func())
}

var (
	ErrNotEmpty = errors.New("the store is not empty")
	// ErrRefused means that the database works but objects to something in the
	// batch, none of which was stored.
	ErrRefused = errors.New("the database refused the batch")
)

// Contents are all that a store holds, but for what it derives or what expires by itself.
type Contents struct {
	plan.Settings
	Calls iter.Seq2[[]*call.Call, error]
	// Feed replaces the store's own.
	Feed iter.Seq2[[]Entry, error]
	// Audit does so too, unless it is nil.
	Audit iter.Seq2[[]call.AuditEntry, error]
}

// Claim is a running call, as far as the reconciler needs to know it.
type Claim struct {
	call.Claim
	Seq, Revision int64
}

// Version tells whether a call has changed. The revision alone does not: when a
// failover loses a revision, its number is given to the next one.
type Version struct {
	Revision int64
	State    call.State
}

// Backlog counts the due calls of a group.
type Backlog struct {
	Group string
	Calls int64
}

// Oldest selects the oldest calls of a method in one unfinished state.
type Oldest struct {
	Method   string
	State    call.State
	MinSpent int32
	// The calls at these backends, and those of these groups, are passed over.
	NotAt, NotOf []string
	Limit        int
}

// Stats describes the unfinished calls.
type Stats struct {
	Paused bool
	Limits limit.Set
	// AwaitStandby is nil unless a failover could still undo Paused or Limits.
	// It returns once that can no longer happen.
	AwaitStandby func(context.Context) error
	// Tally has entries for the backends with unfinished calls, and one at least for every method that has any call.
	Tally call.Tally
	// Oldest holds since when the oldest queued or retrying call of each backend has
	// waited. For a whole method it holds the same of its oldest running call.
	Oldest map[call.Backend]call.Time
}

// AddOldest adds a stored call to Oldest. Stats are read every few seconds, so
// they must not fetch a call's request, which may be large.
func (s *Stats) AddOldest(at call.Backend, seq int64, detail []byte) {
	c := call.Call{Seq: seq, Detail: call.DecodeDetail(detail)}
	s.Oldest[at] = min(cmp.Or(s.Oldest[at], c.WaitingSince()), c.WaitingSince())
}

// GetTicket returns the call with a ticket id, or call.ErrNotFound.
func GetTicket(ctx context.Context, s Store, id string) (*call.Call, error) {
	seq, _ := call.SeqOf(id) // No call has the number zero.
	c, err := s.Get(ctx, call.Name{Seq: seq})
	if err == nil && c.ID != id {
		return nil, call.ErrNotFound
	}
	return c, err
}
