package postgres

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// slowFront is how long the way to the first queued calls may take before it is worth remembering where they are.
const slowFront = 10 * time.Millisecond

// fronts holds, for each backend, a time before which no queued call was accepted or is due.
//
// An old snapshot, such as a dump's, keeps the index entries of every call that has started since. They lie
// ahead of the live ones, and a search would visit the table for each. So while that is slow, one background
// search finds the fronts, and claims begin there. What another replica queues before a front waits for the next search.
type fronts struct {
	mu      sync.Mutex
	found   map[call.Backend]call.Time
	written map[call.Backend]call.Time // The earliest that this process has queued since the last search began.
	next    time.Time                  // It belongs to Maintain.
}

// ofLane returns zero if the front is not known. Retries have none, since it is that of the queued calls.
func (f *fronts) ofLane(lane plan.Lane) int64 {
	if lane.Kind.Retry() {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return int64(f.found[lane.Backend])
}

// lower moves the fronts back to the calls that a commit has queued.
func (f *fronts) lower(writes plan.Writes) {
	f.mu.Lock()
	defer f.mu.Unlock()
	lower := func(c *call.Call) {
		if c.State != call.Queued || c.Due == 0 {
			return
		}
		for _, fronts := range []map[call.Backend]call.Time{f.found, f.written} {
			if front, known := fronts[c.At()]; known {
				fronts[c.At()] = min(front, c.Due, call.TimeOf(c.Seq))
			}
		}
	}
	for _, update := range writes.Updates {
		lower(update.New)
	}
	for _, c := range writes.Inserts {
		lower(c)
	}
}

// findFronts keeps the fronts only if finding them was slow. It takes at most a tenth of the time.
func (s *Store) findFronts(ctx context.Context, slow time.Duration) error {
	f, began := &s.fronts, time.Now()
	if began.Before(f.next) {
		return nil
	}
	now := s.Now()
	f.mu.Lock()
	f.written = maps.Clone(f.found)
	for at := range f.written {
		f.written[at] = now
	}
	f.mu.Unlock()

	found := map[call.Backend]call.Time{}
	var took time.Duration // By the server's clock, so that its distance does not count.
	err := s.run(ctx, s.background, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var at call.Backend
			var seq, due int64
			err := row.Scan(&at.Method, &at.Name, &seq, &due, &took)
			found[at] = min(now, call.TimeOf(seq), call.Time(due)).Add(-clockTolerance) // Later calls can be due a little earlier.
			return err
		}, `
			SELECT method, backend, coalesce(seq, 9e18::bigint), coalesce(nullif(due, 0), 9e18::bigint), clock_timestamp() - statement_timestamp()
			FROM (SELECT DISTINCT method, backend FROM orderd_tallies) tally LEFT JOIN LATERAL (
				SELECT seq, due`+fromBackend+`state = 1 ORDER BY seq - 0 LIMIT 1) first ON true`)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.found, f.next = nil, began.Add(10*took); err == nil && took > slow {
		for at, front := range f.written {
			found[at] = min(found[at], front)
		}
		f.found = found
	}
	return err
}
