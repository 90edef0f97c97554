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
	// nextPoll is when a rate or a pace lets another call start.
	nextPoll time.Time
}

// openLanes fills in the lanes from which a batch may start calls, and how many it may start.
func (r *Runner) openLanes(batch *plan.Batch) {
	batch.Places, batch.Allowed = r.turns.places, make(map[string]plan.Allowance, len(r.methods))
	onProbation := r.attempts.onProbation()
	for name, method := range r.methods {
		paced := method.pacer.Allow(time.Now())
		r.pollAfter(paced.Again)
		allowed := plan.Allowance{Starts: paced.Starts, Retries: paced.Retries, Groups: paced.Groups}
		if method.Subscriber {
			allowed.Starts = min(allowed.Starts, max(r.config.Workers/subscriberShare, 1)-int(method.running.Load()))
		}
		batch.Allowed[name] = allowed
	}
	for _, lane := range r.turns.lanes {
		allowed := batch.Allowed[lane.Method]
		if allowed.Starts > 0 && (lane.Kind == plan.Fresh || allowed.Retries > 0) && (lane.Kind != plan.Suspects || !onProbation) {
			batch.Lanes = append(batch.Lanes, lane)
		}
	}
}

// pollAfter asks for a commit after a wait that is not zero, unless one has been asked for sooner.
func (r *Runner) pollAfter(wait time.Duration) {
	t, now := &r.turns, time.Now()
	if wait > 0 && (!t.nextPoll.After(now) || now.Add(wait).Before(t.nextPoll)) {
		t.nextPoll = now.Add(wait)
		time.AfterFunc(wait, r.config.Inbox.Poll)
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
	r.pollAfter(planned.Again)
}

// Holding infers what keeps a due call from starting, without reading the store. It
// blames pacing or a limit only if this process has an idle worker.
func (r *Runner) Holding(c *call.Call, settings *plan.Settings) activev1.Wait {
	limits, idle := settings.Limits.Of(c.Method), r.attempts.count() < r.config.Workers
	switch m := r.methods[c.Method]; {
	case settings.Paused || limits.Paused(c.Group):
		return activev1.Wait_WAIT_PAUSE
	case idle && m != nil && m.pacer.Slows(c.Group, c.State == call.Retrying, time.Now()):
		return activev1.Wait_WAIT_PACING
	case idle && limits.Slows(c.Group):
		return activev1.Wait_WAIT_LIMIT
	default:
		return activev1.Wait_WAIT_WORKER
	}
}
