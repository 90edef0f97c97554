package queue

import (
	"sync/atomic"
	"time"
)

// A batch is bounded, so that a flood makes neither one commit slow nor memory grow.
const (
	maxBatch      = 256
	maxBatchBytes = 1 << 20
)

// A transfer that takes longer than slowTransfer is too near its timeout, so the budget
// shrinks. After one that takes less than quickTransfer, the budget can safely double.
const (
	slowTransfer  = storeTimeout / 4
	quickTransfer = slowTransfer / 2
)

// A budget limits the bytes of one transfer to or from the store: one read, or a batch's
// edits, its arrivals, or what it reads from each lane. It adapts to the speed of the link.
// With a fixed size, a transfer too big for a slow link would time out and be retried for ever.
type budget struct {
	withheld atomic.Int64 // How far it is below maxBatchBytes.
}

func (b *budget) bytes() int { return maxBatchBytes - int(b.withheld.Load()) }

// adapt adjusts the budget after a transfer. Full means that more work was waiting than the budget allowed.
func (b *budget) adapt(took time.Duration, full bool, err error) {
	switch {
	case err != nil || took > slowTransfer:
		// Any error may be a timeout, since the database's own timeouts look like other failures.
		b.set(max(b.bytes()/4, 1))
	case full && took < quickTransfer:
		b.set(min(b.bytes()*2, maxBatchBytes))
	}
}

func (b *budget) set(bytes int) { b.withheld.Store(int64(maxBatchBytes - bytes)) }
