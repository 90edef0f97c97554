package store

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

// One transfer to or from the store is bounded, so that a flood makes neither it slow nor memory grow.
const (
	MaxCalls = 256
	MaxBytes = 1 << 20
)

const (
	// Timeout is how long the store has to answer.
	Timeout = 5 * time.Second
	// A transfer that takes longer than slowTransfer is too near its timeout, so the budget
	// shrinks. After one that takes less than quickTransfer, the budget can safely double.
	slowTransfer  = Timeout / 4
	quickTransfer = slowTransfer / 2
)

// A Budget limits the bytes of one transfer, and adapts to the speed of the link. With a
// fixed size, a transfer too big for a slow link would time out and be retried for ever.
type Budget struct {
	withheld atomic.Int64 // How far it is below MaxBytes.
}

// Bytes is the size of the next transfer.
func (b *Budget) Bytes() int { return MaxBytes - int(b.withheld.Load()) }

// Adapt adjusts the budget after a transfer. Full means that more work was waiting than the budget allowed.
func (b *Budget) Adapt(took time.Duration, full bool, err error) {
	switch {
	case err != nil || took > slowTransfer:
		// Any error may be a timeout, since the database's own timeouts look like other failures.
		b.set(max(b.Bytes()/4, 1))
	case full && took < quickTransfer:
		b.set(min(b.Bytes()*2, MaxBytes))
	}
}

func (b *Budget) set(bytes int) { b.withheld.Store(int64(MaxBytes - bytes)) }

// A Pager reads many calls in transfers that the link can carry.
type Pager struct {
	Store  Store
	budget Budget
}

// Page reads as many of the calls as bytes and the link allow. It has dealt with
// seqs[:covered]: any of those calls that it does not return does not exist.
func (p *Pager) Page(ctx context.Context, seqs []int64, bytes int) (calls []*call.Call, covered int, err error) {
	began := time.Now()
	calls, err = p.Store.GetMany(ctx, seqs, min(bytes, p.budget.Bytes()))
	if covered = len(seqs); len(calls) > 0 {
		covered = slices.Index(seqs, calls[len(calls)-1].Seq) + 1
	}
	if ctx.Err() == nil { // A cancelled read says nothing about the speed of the link.
		p.budget.Adapt(time.Since(began), covered < len(seqs), err)
	}
	return calls, covered, err
}

// All yields those of the calls that exist, a page at a time and oldest first.
func (p *Pager) All(ctx context.Context, seqs []int64) iter.Seq2[[]*call.Call, error] {
	return func(yield func([]*call.Call, error) bool) {
		for left := slices.Compact(slices.Sorted(slices.Values(seqs))); len(left) > 0; {
			calls, covered, err := p.Page(ctx, left[:min(len(left), MaxCalls)], MaxBytes)
			if !yield(calls, err) || err != nil {
				return
			}
			left = left[covered:]
		}
	}
}
