package plan

import (
	"cmp"
	"iter"
	"maps"
	"math"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pace"
)

// rooms says how many more attempts may start, given the limits, the pacing and the shares of the workers.
// It goes by the snapshot alone, so room that a plan's edits free up is only used by the next plan.
type rooms struct {
	batch    *Batch
	snapshot *Snapshot
	backends map[call.Backend]*backendRoom // It has an entry for each open backend, and for its whole method.
	workers  []int64                       // Those that calls may still have.
	suspects int
	rivals   int // The backends that the workers are likely to be divided among.
}

type backendRoom struct {
	*Offer
	whole    *backendRoom
	limited  int        // The starts that its limit allows.
	taken    pace.Loads // By this plan.
	fetchers []fetching
}

type fetching struct {
	*Fetcher
	count, bytes int // What it has been given.
}

// fetchBytes keeps a fetcher's reply under the 4 MiB that gRPC clients accept, even if its last call is of the largest size.
const fetchBytes = 1 << 20

func newRooms(b *Batch, snapshot *Snapshot) *rooms {
	r := &rooms{batch: b, snapshot: snapshot, backends: map[call.Backend]*backendRoom{}, workers: b.Workers, rivals: snapshot.rivals(len(b.Workers))}
	if !b.Probation {
		r.suspects = 1
	}
	for at, offer := range snapshot.Offers {
		if offer == nil {
			continue
		}
		if r.backends[at.Whole()] == nil {
			r.backends[at.Whole()] = &backendRoom{limited: b.limited(at.Whole(), snapshot)}
		}
		room := &backendRoom{Offer: offer, whole: r.backends[at.Whole()], limited: b.limited(at, snapshot)}
		for _, fetcher := range offer.Fetchers {
			room.fetchers = append(room.fetchers, fetching{Fetcher: fetcher})
		}
		r.backends[at] = room
	}
	return r
}

// share returns how many of the free workers may go to somebody who holds some already. An attempt cannot be taken
// back, so another may start only while its owner holds fewer than eight times what is free, and the last free
// worker is for whoever holds none. The rule nests: for a backend, a group in it, and the retries of either.
func (r *rooms) share(room *backendRoom, held, free int) int {
	if r.batch.Idle == 0 || room.Fetchers != nil || (held == 0 && free <= 1) {
		return free
	}
	return max(min((8*free-held+8)/9, free-1), 0)
}

// free returns how many workers a backend may still take, or how much work its fetchers still want.
func (r *rooms) free(room *backendRoom) (free int) {
	if room.Fetchers == nil {
		idle := max(r.batch.Idle, len(r.batch.Workers)) - (len(r.batch.Workers) - len(r.workers))
		held := room.InFlight.All + room.taken.All
		return min(r.share(room, held, idle), cmp.Or(room.MaxWorkers, math.MaxInt)-held)
	}
	for _, f := range room.fetchers {
		free += f.Count - f.count
	}
	return free
}

// within returns the room that is left in a lane, of what the pacer allows and of a share of the workers.
func (r *rooms) within(room *backendRoom, lane Lane, share int, allowed, inFlight, taken pace.Load) int {
	if lane.Kind.Retry() {
		share = min(r.share(room, inFlight.Retries+taken.Retries, share), allowed.Retries-taken.Retries)
	}
	return min(share, allowed.All-taken.All)
}

func (r *rooms) ofLane(lane Lane) int {
	room := r.backends[lane.Backend]
	if room == nil {
		return 0
	}
	most := min(room.limited-room.taken.All, room.whole.limited-room.whole.taken.All)
	if room.Fetchers == nil {
		most = min(most, len(r.workers))
	}
	if lane.Kind == Suspects {
		most = min(most, r.suspects)
	}
	return min(most, r.within(room, lane, r.free(room), room.Allowed.Load, room.InFlight.Load, room.taken.Load))
}

func (r *rooms) ofGroup(lane Lane, group string) int {
	most, limits := r.ofLane(lane), r.batch.Limits.Of(lane.Method)
	if most <= 0 || limits.Groups[group].GetPaused() {
		return 0
	}
	room := r.backends[lane.Backend]
	if running := limits.MaxRunning(group); running > 0 {
		most = min(most, running-r.snapshot.Meters[lane.Whole()].Running[group]-room.whole.taken.Groups[group].All)
	}
	allowed, slowed := room.Allowed.Groups[group]
	if !slowed {
		allowed = pace.Load{All: math.MaxInt, Retries: math.MaxInt}
	}
	inFlight, taken := room.InFlight.Groups[group], room.taken.Groups[group]
	return min(most, r.within(room, lane, r.share(room, inFlight.All+taken.All, r.free(room)), allowed, inFlight, taken))
}

// worthReading bounds what is read from a lane, to twice its backend's likely part of the workers. Otherwise
// each of many busy backends would have calls read for all the workers, and most of those would be left.
func (r *rooms) worthReading(lane Lane) int {
	if r.backends[lane.Backend].Fetchers != nil || r.rivals == 0 {
		return math.MaxInt
	}
	return max(2*len(r.batch.Workers)/r.rivals, 1)
}

// special yields each group whose room at a backend may differ from that of the others. Some may come twice.
func (r *rooms) special(at call.Backend) iter.Seq[string] {
	room := r.backends[at]
	return func(yield func(string) bool) {
		for _, groups := range []iter.Seq[string]{
			maps.Keys(r.batch.Limits.Of(at.Method).Groups), maps.Keys(r.snapshot.Meters[at.Whole()].Running),
			maps.Keys(room.Allowed.Groups), maps.Keys(room.InFlight.Groups),
		} {
			for group := range groups {
				if !yield(group) {
					return
				}
			}
		}
	}
}

// take gives a call that has room to the next idle worker or, if its backend has them, to the next fetcher.
func (r *rooms) take(c *call.Call) (worker int64, _ *Fetcher) {
	lane := LaneOf(c)
	room := r.backends[lane.Backend]
	room.taken.Add(c.Group, lane.Kind.Retry(), 1)
	if r.batch.Limits.Len() > 0 { // Only limits go by the whole method.
		room.whole.taken.Add(c.Group, lane.Kind.Retry(), 1)
	}
	if lane.Kind == Suspects {
		r.suspects--
	}
	if room.Fetchers == nil {
		worker, r.workers = r.workers[0], r.workers[1:]
		return worker, nil
	}
	f := &room.fetchers[0]
	f.count++
	if f.bytes += c.Size(); f.count == f.Count || f.bytes >= fetchBytes {
		room.fetchers = room.fetchers[1:]
	}
	return 0, f.Fetcher
}
