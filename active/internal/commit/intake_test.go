package commit

import (
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// flood models commits that never run out of arrivals. The shifts of workers are idle
// in turn, and stored calls get them first. It returns what is left of the backlog.
func flood(commits, backlog int, shifts ...int) (accepted, left int) {
	var in intake
	for commit := range commits {
		idle := shifts[commit%len(shifts)]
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
	if _, left := flood(100, 500, 200); left != 0 {
		t.Errorf("with quick handlers, %d calls stay queued", left)
	}
	if _, left := flood(100, 0, 10, 240); left != 0 {
		t.Errorf("with quick handlers in uneven shifts, %d calls stay queued", left)
	}
	if accepted, _ := flood(100, 0, 3); accepted != 100*store.MaxCalls {
		t.Errorf("with slow handlers, only %d calls are accepted", accepted)
	}
	if accepted, _ := flood(100, 1_000_000, store.MaxCalls/4); accepted < (100-maxLag)*store.MaxCalls {
		t.Errorf("behind a backlog, only %d calls are accepted", accepted)
	}
}
