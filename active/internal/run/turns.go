package run

import (
	"maps"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// smallPool is the size below which a pool cannot spare a reserve.
const smallPool = 16

// Idle implements commit.Workers. It leaves out the fifth of the pool that one group cannot get:
// by the share rule in package plan, it gets eight ninths of its backend's eight ninths.
func (r *Runner) Idle() int {
	if r.config.Workers < smallPool {
		return r.config.Pool.IdleCount()
	}
	return max(r.config.Pool.IdleCount()-r.config.Workers*17/81, 0)
}

// Offer implements commit.Workers.
func (r *Runner) Offer(batch *plan.Batch) {
	r.offered = r.registry.Load()
	batch.Claimant, batch.Routes = r.claimant, r.offered.routes
	fetching, looked := r.fetchers.look()
	if looked != nil {
		r.looks = append(r.looks, looked)
	}
	if r.stopping.Load() && r.attempts.count() == 0 { // No commit is under way, so none can add one.
		r.settle()
	}
	workers, backends := r.config.Pool.Idle(store.MaxCalls), r.offered.backends
	if r.stopping.Load() || !r.attempts.mayStart() || (len(workers) == 0 && !fetching) {
		r.EndLook()
		return
	}
	batch.Workers, batch.Probation = workers, r.attempts.onProbation()
	if r.config.Workers >= smallPool {
		batch.Idle = r.config.Pool.IdleCount()
	}
	batch.Offers = func(at call.Backend) *plan.Offer {
		b := backends[at]
		if b == nil {
			return nil
		}
		var fetchers []*plan.Fetcher
		if b.Fetch {
			fetchers = r.fetchers.at(at)
		}
		if (b.Fetch && fetchers == nil) || (!b.Fetch && len(workers) == 0) {
			return nil
		}
		return b.offer(fetchers)
	}
}

// offer holds a copy of the traffic, which goes on changing while the store reads it.
func (b *backend) offer(fetchers []*plan.Fetcher) *plan.Offer {
	b.mu.Lock()
	defer b.mu.Unlock()
	offer := &plan.Offer{Allowed: b.pacer.Allow(b.inFlight, time.Now()), InFlight: b.inFlight, MaxWorkers: b.MaxWorkers, Fetchers: fetchers, Turns: b.turns}
	offer.InFlight.Groups, offer.Places = maps.Clone(b.inFlight.Groups), maps.Clone(b.turns.Places)
	return offer
}

// pollAfter asks for a commit after a wait that is not zero, unless one has been asked for sooner.
func (r *Runner) pollAfter(wait time.Duration) {
	if now := time.Now(); wait > 0 && (!r.nextPoll.After(now) || now.Add(wait).Before(r.nextPoll)) {
		r.nextPoll = now.Add(wait)
		time.AfterFunc(wait, r.config.Inbox.Poll)
	}
}

// advanceTurns records what a commit has started, so that the next batch serves other backends, lanes and groups first.
func (r *Runner) advanceTurns(planned *plan.Plan) {
	for lane, place := range planned.Places {
		b := r.offered.backends[lane.Backend]
		b.mu.Lock()
		if b.turns.Places == nil {
			b.turns.Places = map[plan.Kind]plan.Place{}
		}
		b.turns.Places[lane.Kind] = place
		b.mu.Unlock()
	}
	for _, claim := range planned.Claims {
		r.served++
		b := r.offered.backends[claim.Backend]
		b.mu.Lock()
		b.turns.LastServed = r.served
		b.turns.Starts++
		b.mu.Unlock()
	}
	r.pollAfter(planned.Again)
}

// Holding infers what keeps a due call from starting, without reading the store. It
// blames pacing or a limit only if this process has an idle worker.
func (r *Runner) Holding(c *call.Call, settings *plan.Settings) activev1.Wait {
	limits, idle := settings.Limits.Of(c.Method), r.attempts.count() < r.config.Workers
	switch b := r.backend(c.At()); {
	case settings.Paused || limits.Paused(c.Backend, c.Group):
		return activev1.Wait_WAIT_PAUSE
	case b == nil || b.Fetch:
		return activev1.Wait_WAIT_BACKEND
	case idle && b.slows(c.Group, c.State == call.Retrying):
		return activev1.Wait_WAIT_PACING
	case idle && limits.Slows(c.Backend, c.Group):
		return activev1.Wait_WAIT_LIMIT
	default:
		return activev1.Wait_WAIT_WORKER
	}
}
