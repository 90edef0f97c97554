package queue

import (
	"maps"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/plan"
)

// turns is what the committer remembers of its claims, to make the next ones fair.
type turns struct {
	*Queue
	lanes  []plan.Lane // The one that was served longest ago is first.
	places map[plan.Lane]plan.Place
	// again fires when a rate or a pace lets another call start.
	again *time.Timer
}

func newTurns(q *Queue) turns {
	t := turns{Queue: q, places: map[plan.Lane]plan.Place{}, again: time.NewTimer(0)}
	for _, method := range q.Methods() {
		t.lanes = append(t.lanes, plan.LanesOf(method)...)
	}
	return t
}

// open fills in the lanes from which a batch may start calls, and how many it may start of each method.
func (t *turns) open(batch *plan.Batch) {
	batch.Places, batch.Room, batch.Held = t.places, map[string]int{}, map[string][]string{}
	closed := map[plan.Lane]bool{}
	onProbation := t.attempts.onProbation()
	for name, method := range t.methods {
		room := len(batch.Workers)
		if method.needsUpgrade() && !t.upgraded.Load() {
			room = 0
		}
		if method.follows != "" {
			room = min(room, max(t.config.Workers/subscriberShare, 1)-int(method.running.Load()))
		}
		allowed, paced := method.pacer.allow(time.Now())
		if paced {
			room = min(room, allowed.starts)
		}
		batch.Room[name], batch.Held[name] = room, allowed.doubtedGroups
		closed[plan.Lane{Method: name, Kind: plan.Retries}] = allowed.trustedOnly
		closed[plan.Lane{Method: name, Kind: plan.Suspects}] = allowed.trustedOnly || onProbation
	}
	for _, lane := range t.lanes {
		if batch.Room[lane.Method] > 0 && !closed[lane] {
			batch.Lanes = append(batch.Lanes, lane)
		}
	}
}

// advance records what a commit has started, so that the next batch serves other lanes and groups first.
func (t *turns) advance(batch *plan.Batch, planned *plan.Plan) {
	if len(batch.Workers) == 0 {
		return
	}
	// The next batch gets a map of its own, since a store that hangs may still read this one.
	t.places = maps.Clone(t.places)
	maps.Copy(t.places, planned.Places)
	for _, lane := range planned.Served {
		i := slices.Index(t.lanes, lane)
		t.lanes = append(slices.Delete(t.lanes, i, i+1), lane)
	}
	again := planned.Again
	for name, method := range t.methods {
		if wait := method.pacer.take(planned.Starts(name), time.Now()); wait > 0 && (again == 0 || wait < again) {
			again = wait
		}
	}
	if again > 0 {
		t.again.Reset(again)
	}
}
