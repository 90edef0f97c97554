package queue

import (
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// flood models commits that never run out of arrivals. In each, the same number of
// workers are idle, and stored calls get them first. It returns what is left of the backlog.
func flood(commits, idle, backlog int) (accepted, left int) {
	var in intake
	for range commits {
		planned := &plan.Plan{}
		claimed := min(backlog, idle)
		backlog -= claimed
		planned.Started = make([]*call.Call, claimed)
		for range in.limit(idle) {
			c := &call.Call{State: call.Running}
			if len(planned.Started) < idle {
				planned.Started = append(planned.Started, c)
			} else {
				c.State, c.Due = call.Queued, 1
				backlog++
			}
			planned.Inserts = append(planned.Inserts, c)
		}
		accepted += len(planned.Inserts)
		in = in.after(planned, true)
	}
	return accepted, backlog
}

func TestAFloodWaitsOnlyForWorkersThatComeFreeBriskly(t *testing.T) {
	if _, left := flood(100, 200, 500); left != 0 {
		t.Errorf("with quick handlers, %d calls stay queued", left)
	}
	if accepted, _ := flood(100, 3, 0); accepted != 100*maxBatch {
		t.Errorf("with slow handlers, only %d calls are accepted", accepted)
	}
	if accepted, _ := flood(100, briskStarts, 1_000_000); accepted < (100-maxLag)*maxBatch {
		t.Errorf("behind a backlog, only %d calls are accepted", accepted)
	}
}
