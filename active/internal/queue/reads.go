package queue

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

// These reads use the background jobs' connections, so only a few may run at once.
const (
	maxFeedReaders   = 2
	maxUrgentReaders = 4
)

// Get returns the call with a ticket id, or call.ErrNotFound.
func (q *Queue) Get(ctx context.Context, id string) (*call.Call, error) {
	return byID(ctx, id, q.store.Get)
}

// GetFirst is Get for a caller that is about to change the call. It uses other
// connections than Get, so that a crowd of readers cannot delay the change.
func (q *Queue) GetFirst(ctx context.Context, id string) (*call.Call, error) {
	return byID(ctx, id, q.getFirst)
}

// FindFirst is GetFirst for the once call of a method and key.
func (q *Queue) FindFirst(ctx context.Context, method, key string) (c *call.Call, err error) {
	err = q.urgent.Pass(ctx, func() (err error) {
		c, err = q.store.FindFirst(ctx, method, key)
		return err
	})
	return c, err
}

func (q *Queue) getFirst(ctx context.Context, seq int64) (*call.Call, error) {
	var calls []*call.Call
	err := q.urgent.Pass(ctx, func() (err error) {
		calls, err = q.store.GetSome(ctx, []int64{seq}, 1)
		return err
	})
	if err != nil || len(calls) == 0 {
		return nil, cmp.Or(err, call.ErrNotFound)
	}
	return calls[0], nil
}

func byID(ctx context.Context, id string, get func(context.Context, int64) (*call.Call, error)) (*call.Call, error) {
	seq, ok := call.SeqOf(id)
	if !ok {
		return nil, call.ErrNotFound
	}
	c, err := get(ctx, seq)
	if err == nil && c.ID != id {
		return nil, call.ErrNotFound
	}
	return c, err
}

// getAll yields the calls with these sequence numbers, a few at a time and oldest first. It skips missing ones.
func (q *Queue) getAll(ctx context.Context, seqs []int64) iter.Seq2[[]*call.Call, error] {
	return q.getUnless(ctx, seqs, ctx.Err)
}

// getAllToEdit is getAll, but it reads nothing while commits fail. On a slow link its
// reads may be why they fail, and then neither would ever get through.
func (q *Queue) getAllToEdit(ctx context.Context, seqs []int64) iter.Seq2[[]*call.Call, error] {
	return q.getUnless(ctx, seqs, q.Failure)
}

// getUnless asks obstacle before each read, and ends with the first error that it returns.
func (q *Queue) getUnless(ctx context.Context, seqs []int64, obstacle func() error) iter.Seq2[[]*call.Call, error] {
	return func(yield func([]*call.Call, error) bool) {
		for slices.Sort(seqs); len(seqs) > 0; {
			if err := obstacle(); err != nil {
				yield(nil, err)
				return
			}
			calls, covered, err := q.getSome(ctx, seqs[:min(len(seqs), maxBatch)], maxBatchBytes)
			if !yield(calls, err) || err != nil {
				return
			}
			seqs = seqs[covered:]
		}
	}
}

// getSome reads as many of the calls as bytes and the read budget allow. It has dealt
// with seqs[:covered]: any of those calls that it does not return does not exist.
func (q *Queue) getSome(ctx context.Context, seqs []int64, bytes int) (calls []*call.Call, covered int, err error) {
	began := time.Now()
	calls, err = q.store.GetSome(ctx, seqs, min(bytes, q.readBudget.bytes()))
	if covered = len(seqs); len(calls) > 0 {
		covered = slices.Index(seqs, calls[len(calls)-1].Seq) + 1
	}
	if ctx.Err() == nil { // A cancelled read says nothing about the speed of the link.
		q.readBudget.adapt(time.Since(began), covered < len(seqs), err)
	}
	return calls, covered, err
}
