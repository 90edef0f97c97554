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

const (
	// slowFront is how long the way to the first queued calls may take before it is worth remembering where they are.
	slowFront = 10 * time.Millisecond
	// frontGrace is how long the fronts hold once the next search is due. So a search that hangs hides no call for long.
	frontGrace = 5 * time.Second
)

// fronts holds, for each backend, a time before which no queued call is due.
//
// An old snapshot, such as a dump's, keeps the index entries of every call that has started since. They lie
// ahead of the live ones, and a claim would visit the table for each. So while that is slow, one background
// search finds the fronts, and claims begin there. What another replica queues before a front waits for the next search.
type fronts struct {
	mu      sync.Mutex
	found   map[call.Backend]call.Time
	written map[call.Backend]call.Time // The earliest that this process has queued since the last search began.
	next    time.Time                  // When the next search is due. Only Maintain sets it.
}

// ofLane returns zero if the front is not known. Retries have none, since it is that of the queued calls.
func (f *fronts) ofLane(lane plan.Lane) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if lane.Kind.Retry() || f.found == nil || time.Since(f.next) > frontGrace {
		return 0
	}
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
				fronts[c.At()] = min(front, c.Due)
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

// findFronts keeps fronts only while the way to the first queued calls is slow. It takes at most a tenth of the time.
func (s *Store) findFronts(ctx context.Context, slow time.Duration) error {
	f, began := &s.fronts, time.Now()
	if began.Before(f.next) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var found map[call.Backend]call.Time
	backends, took, err := s.timeWayToFirstCalls(ctx)
	if err == nil && took > slow {
		found, err = s.searchFronts(ctx, backends)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for at, front := range found {
		found[at] = min(front, f.written[at])
	}
	f.found, f.written, f.next = found, nil, began.Add(10*time.Since(began))
	return err
}

// timeWayToFirstCalls goes by the server's clock, so that its distance does not count.
func (s *Store) timeWayToFirstCalls(ctx context.Context) (backends []call.Backend, took time.Duration, err error) {
	err = s.run(ctx, s.background, func(q *script) {
		q.each(func(row pgx.Rows) error {
			backends = append(backends, call.Backend{})
			at := &backends[len(backends)-1]
			return row.Scan(&at.Method, &at.Name, nil, &took)
		}, `
			SELECT method, backend, seq, clock_timestamp() - statement_timestamp()
			FROM (SELECT DISTINCT method, backend FROM orderd_tallies) tally LEFT JOIN LATERAL (
				SELECT seq`+fromBackend+`state = 1 ORDER BY seq - 0 LIMIT 1) first ON true`)
	})
	return backends, took, err
}

// searchFronts reads every queued call. After a step back of the clock, the first to be accepted is not the first that is due.
func (s *Store) searchFronts(ctx context.Context, backends []call.Backend) (map[call.Backend]call.Time, error) {
	now, found := s.Now().Add(-clockTolerance), map[call.Backend]call.Time{} // Other replicas guess the time.
	for _, at := range backends {
		found[at] = now
	}
	s.fronts.mu.Lock()
	s.fronts.written = maps.Clone(found)
	s.fronts.mu.Unlock()
	err := s.run(ctx, s.background, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var at call.Backend
			var due call.Time
			err := row.Scan(&at.Method, &at.Name, &due)
			found[at] = min(found[at], due)
			return err
		}, `SELECT method, backend, min(due) FROM orderd_live WHERE state = 1 AND due > 0 GROUP BY method, backend`)
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}
