package run

import (
	"maps"
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// A subscriber may use the number of workers divided by subscriberShare, but always at least one.
const subscriberShare = 4

// turns is what the runner remembers of its claims, to make the next ones fair. It belongs to the committer.
type turns struct {
	lanes  []plan.Lane // The one that was served longest ago is first.
	places map[plan.Lane]plan.Place
	// again asks for a commit when a rate or a pace lets another call start.
	again *time.Timer
}

// openLanes fills in the lanes from which a batch may start calls, and how many it may start of each method.
func (r *Runner) openLanes(batch *plan.Batch) {
	batch.Places, batch.Room, batch.Held = r.turns.places, map[string]int{}, map[string][]string{}
	closed := map[plan.Lane]bool{}
	onProbation := r.attempts.onProbation()
	for name, method := range r.methods {
		room := len(batch.Workers)
		if method.Subscriber {
			room = min(room, max(r.config.Workers/subscriberShare, 1)-int(method.running.Load()))
		}
		allowed, paced := method.pacer.Allow(time.Now())
		if paced {
			room = min(room, allowed.Starts)
		}
		batch.Room[name], batch.Held[name] = room, allowed.DoubtedGroups
		closed[plan.Lane{Method: name, Kind: plan.Retries}] = allowed.TrustedOnly
		closed[plan.Lane{Method: name, Kind: plan.Suspects}] = allowed.TrustedOnly || onProbation
	}
	for _, lane := range r.turns.lanes {
		if batch.Room[lane.Method] > 0 && !closed[lane] {
			batch.Lanes = append(batch.Lanes, lane)
		}
	}
}

// advanceTurns records what a commit has started, so that the next batch serves other lanes and groups first.
func (r *Runner) advanceTurns(planned *plan.Plan) {
	t := &r.turns
	// The next batch gets a map of its own, since a store that hangs may still read this one.
	t.places = maps.Clone(t.places)
	maps.Copy(t.places, planned.Places)
	for _, lane := range planned.Served {
		i := slices.Index(t.lanes, lane)
		t.lanes = append(slices.Delete(t.lanes, i, i+1), lane)
	}
	again := planned.Again
	for name, method := range r.methods {
		if wait := method.pacer.Take(planned.Starts(name), time.Now()); wait > 0 && (again == 0 || wait < again) {
			again = wait
		}
	}
	if again > 0 && t.again == nil {
		t.again = time.AfterFunc(again, r.config.Inbox.Poll)
	} else if again > 0 {
		t.again.Reset(again)
	}
}

// Holding infers what keeps a due call from starting, without reading the store. It
// blames pacing or a limit only if this process has an idle worker.
func (r *Runner) Holding(c *call.Call, settings *plan.Settings) activev1.Wait {
	limits, idle := settings.Limits.Of(c.Method), r.attempts.count() < r.config.Workers
	switch {
	case settings.Paused || limits.Paused(c.Group):
		return activev1.Wait_WAIT_PAUSE
	case idle && r.paced(c.Method):
		return activev1.Wait_WAIT_PACING
	case idle && limits.Slows(c.Group):
		return activev1.Wait_WAIT_LIMIT
	default:
		return activev1.Wait_WAIT_WORKER
	}
}
