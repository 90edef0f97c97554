package commit

import (
	"time"

	"github.com/orderd/orderd/active/internal/store"
)

const (
	// maxGather is less than the 10 ms for which Go lets a busy goroutine run.
	maxGather = 5 * time.Millisecond
	// gatherPenalty keeps slow yields to a twentieth of the committer's time.
	gatherPenalty = 20
)

// gatherer makes batches fuller without a timer.
type gatherer struct {
	yield  func()
	resume time.Time
}

// gather lets the goroutines that are ready to run add their work first, for as
// long as they do. A yield also puts the committer behind every handler that spins,
// so after a slow one it does not yield for a while.
func (g *gatherer) gather(in *Inbox) {
	began := time.Now()
	if began.Before(g.resume) {
		return
	}
	for before, now := -1, 0; now > before && now < store.MaxCalls; before, now = now, in.waiting() {
		g.yield()
		if took := time.Since(began); took > maxGather {
			g.resume = time.Now().Add(gatherPenalty * took)
			return
		}
	}
}
