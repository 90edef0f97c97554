package queue

import "time"

// A batch is bounded, so that a flood makes neither one commit slow nor memory grow.
const (
	maxBatch      = 256
	maxBatchBytes = 1 << 20
)

// A commit that takes longer than slowCommit is too near its timeout. One that
// takes less than quickCommit would not be slow at twice the size.
const (
	slowCommit  = storeTimeout / 4
	quickCommit = slowCommit / 2
)

// A budget is the bytes that a batch may have of edits, of arrivals, and of each
// lane. It follows what the link to the store can carry: a batch that is too big
// for it would time out, and be tried again, for ever.
type budget struct{ bytes int }

// adapt takes note of a commit. It was full if the budget left work out of it.
func (b *budget) adapt(took time.Duration, full bool, err error) {
	switch {
	case err != nil || took > slowCommit:
		// The database's own timeouts look like any other failure.
		b.bytes = max(b.bytes/4, 1)
	case full && took < quickCommit:
		b.bytes = min(b.bytes*2, maxBatchBytes)
	}
}
