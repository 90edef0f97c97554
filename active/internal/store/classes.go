package store

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

// Class says for whom a read is made. Each class has connections of its own, so that a
// crowd in one delays no other. Commits and the lease are in none.
type Class int

// The classes are in order from the one whose reads may take longest.
const (
	Listing    Class = iota // A caller's read whose cost can grow with the store.
	Background              // A job's.
	Following               // A caller's read of the feed. Each new event wakes all of those at once.
	Urgent                  // One that a crowd of callers must not hold up, such as that of the metrics.
	Caller                  // Any other.
)

type classKey struct{}

// WithClass puts the reads that are made with the context into a class.
func WithClass(ctx context.Context, class Class) context.Context {
	return context.WithValue(ctx, classKey{}, class)
}

// ClassOf returns the class that WithClass has set, or else Caller.
func ClassOf(ctx context.Context) Class {
	if class, set := ctx.Value(classKey{}).(Class); set {
		return class
	}
	return Caller
}

// MaxWait is how long a read waits for its turn. While the store hangs, each read ahead
// takes seconds to fail, so a crowd would wait for minutes. A caller is better off
// with an error, since another replica may be able to serve it.
const MaxWait = 5 * time.Second

// ErrCrowded says that a read did not get its turn.
var ErrCrowded = errors.New("too many reads are waiting for the store")

// Turns bounds how many reads of each class use a store at once.
type Turns [Caller + 1]struct {
	*semaphore.Weighted
	size int64
}

// NewTurns returns Turns that let a given number of reads of class Caller run at once.
func NewTurns(callers int64) (t Turns) {
	for class, size := range []int64{Listing: 2, Background: 6, Following: 2, Urgent: 4, Caller: callers} {
		t[class].Weighted, t[class].size = semaphore.NewWeighted(size), size
	}
	return t
}

// Total is how many reads can run at once.
func (t *Turns) Total() (total int) {
	for _, class := range t {
		total += int(class.size)
	}
	return total
}

// Take calls read in its turn. Any timeout for the read itself should begin inside it.
// Otherwise, in a crowd, every read would get its turn with no time left.
func (t *Turns) Take(ctx context.Context, read func() error) error {
	class := t[ClassOf(ctx)]
	if err := acquire(ctx, class.Weighted, 1); err != nil {
		return err
	}
	defer class.Release(1)
	return read()
}

// Exclude calls do while no read runs. Quick reads are held back only once the slow ones have ended.
func (t *Turns) Exclude(ctx context.Context, do func() error) error {
	for _, class := range t {
		if err := class.Acquire(ctx, class.size); err != nil {
			return err
		}
		defer class.Release(class.size)
	}
	return do()
}

func acquire(ctx context.Context, turns *semaphore.Weighted, n int64) error {
	if turns.TryAcquire(n) { // This saves most reads a timer.
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, MaxWait, ErrCrowded)
	defer cancel()
	if turns.Acquire(ctx, n) != nil {
		return context.Cause(ctx)
	}
	return nil
}
