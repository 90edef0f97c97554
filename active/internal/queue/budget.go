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

// A transfer that takes longer than slowTransfer is too near its timeout. One that
// takes less than quickTransfer would not be slow at twice the size.
const (
	slowTransfer  = storeTimeout / 4
	quickTransfer = slowTransfer / 2
)

// A budget is the bytes that one read may fetch, or that a batch may have of edits,
// of arrivals and of each lane. It follows what the link to the store can carry:
// a transfer that is too big for it would time out, and be tried again, for ever.
type budget struct {
	withheld atomic.Int64 // How far it is below maxBatchBytes.
}

func (b *budget) bytes() int { return maxBatchBytes - int(b.withheld.Load()) }

// adapt takes note of a transfer. It was full if the budget left work out of it.
func (b *budget) adapt(took time.Duration, full bool, err error) {
	switch {
	case err != nil || took > slowTransfer:
		// The database's own timeouts look like any other failure.
		b.set(max(b.bytes()/4, 1))
	case full && took < quickTransfer:
		b.set(min(b.bytes()*2, maxBatchBytes))
	}
}

func (b *budget) set(bytes int) { b.withheld.Store(int64(maxBatchBytes - bytes)) }
