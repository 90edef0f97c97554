package postgres

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// Most commits find nothing in their snapshot that they did not know: each arrival has
// a new key, each attempt that ends is alone in its line, and no call waits. Such a
// snapshot is plain. A commit that expects one plans without reading it, and sends the
// writes in one round trip with a check of its guess. If the check fails, the writes
// do nothing, and the commit starts again from a real snapshot.

const (
	// plainStreak is how many snapshots in a row must be plain before the next is
	// guessed. A wrong guess starts the count again, so at most one commit in four wastes a round trip.
	plainStreak = 3
	// clockTolerance is how far a guess of the database's clock may be off.
	clockTolerance = 100 * time.Millisecond
)

// guessHolds is the condition of every write. It holds unless the transaction has
// found its guess wrong. Raising an error would do too, but PostgreSQL would log it.
const guessHolds = `current_setting('orderd.refuted', true) IS DISTINCT FROM 'true'`

func isPlain(snapshot *plan.Snapshot) bool {
	for _, line := range snapshot.Lines {
		if line != (plan.Line{}) {
			return false
		}
	}
	return !snapshot.Halted && len(snapshot.Busy)+len(snapshot.Originals)+len(snapshot.Ready) == 0
}

// guess returns the plain snapshot of a batch, or nil if it is unlikely or would not do.
func (s *Store) guess(batch *plan.Batch) *plan.Snapshot {
	if s.plain < plainStreak || s.countIsDue(batch) || len(batch.Advances)+len(batch.Uncounted())+len(batch.Names()) > 0 {
		return nil
	}
	snapshot := batch.NewSnapshot(nil, s.backlog)
	touched := slices.Concat(snapshot.Check, batch.Arrivals)
	// Start and expiry times go by the database's own clock.
	timed := func(c *call.Call) bool { return c.Start != 0 || c.Expire != 0 }
	if len(touched) == 0 || len(snapshot.Read)+len(batch.Metered(snapshot)) > 0 || slices.ContainsFunc(touched, timed) {
		return nil
	}
	snapshot.Now = s.Now()
	for _, c := range snapshot.Check {
		snapshot.Calls[c.Seq] = c
	}
	return snapshot
}

// commitGuess returns no plan if the guess was wrong, and then nothing was stored.
func (s *Store) commitGuess(ctx context.Context, conn *pgx.Conn, batch *plan.Batch, guess *plan.Snapshot) (*plan.Plan, error) {
	sequence := s.sequence
	planned := s.plan(batch, guess)
	var refuted bool
	var all script
	all.begin(s.limits)
	all.checkGuess(&refuted, batch, guess, planned, &s.fronts)
	all.execute(planned.Writes)
	all.Queue(`COMMIT`)
	if err := all.send(ctx, conn); err != nil || refuted {
		if s.plain = 0; refuted {
			s.sequence = sequence // The guessed clock may have been far ahead.
		}
		return nil, err
	}
	return planned, nil
}

// checkGuess takes the locks that a snapshot would, and finds out whether that would
// have been plain. The locks come in a statement of their own, so that the next one
// sees all that was committed before they were taken.
func (s *script) checkGuess(refuted *bool, batch *plan.Batch, guess *plan.Snapshot, planned *plan.Plan, f *fronts) {
	running := guess.Check
	s.Queue(`
		SELECT set_config('orderd.refuted', (NOT pg_try_advisory_xact_lock_shared(`+pauseLock+`)
			OR EXISTS (SELECT FROM unnest($1::bigint[]) key WHERE NOT pg_try_advisory_xact_lock(key)))::text, true)`,
		column(withSubjects(slices.Concat(running, batch.Arrivals)), lockKey))

	// A once call needs a key that no call has, and such a key is in no line either. Any other call needs only an empty line.
	var onceKeys, objects []string
	for _, c := range batch.Arrivals {
		if c.Once {
			onceKeys = append(onceKeys, c.Key)
		} else if c.Keyed {
			objects = append(objects, c.Object())
		}
	}
	// The guessed clock lags a little. A call must still come after those that were accepted before it.
	firstSeq := int64(math.MaxInt64)
	if len(planned.Inserts) > 0 {
		firstSeq = planned.Inserts[0].Seq
	}
	// In the order of the conditions, the guess is wrong if nothing may start, a stored call is due, the clock
	// is off, a later call is stored, a key is taken, a line is not empty, or fewer of the running calls
	// than expected are unchanged, unlocked and alone in their lines.
	s.Queue(`
		SELECT set_config('orderd.refuted', CASE WHEN `+guessHolds+` THEN
			`+halted+`
			OR EXISTS (`+selectDue+`)
			OR abs(`+clock+` - $7::bigint) > $8::bigint
			OR coalesce((SELECT seq FROM orderd_calls ORDER BY seq DESC LIMIT 1), 0) >= $9::bigint
			OR (SELECT count(*) FROM orderd_calls WHERE key = ANY($10::text[])) > 0
			OR (SELECT count(*) FROM orderd_live WHERE line = ANY($11::text[])) > 0
			OR (SELECT count(*) FROM unnest($12::bigint[], $13::bigint[], $14::bytea[]) expected(seq, revision, detail), LATERAL (
					SELECT line FROM orderd_live WHERE (seq, revision, detail) = (expected.seq, expected.revision, expected.detail)
					FOR UPDATE SKIP LOCKED) found
				WHERE (SELECT true FROM orderd_live WHERE line = found.line AND seq <> expected.seq LIMIT 1) IS NULL) < $15::bigint
		ELSE true END::text, true)::boolean`,
		dueArgs(batch, guess.Lanes(), f, int64(guess.Now), clockTolerance.Microseconds(), firstSeq, onceKeys, objects,
			column(running, seqOf), column(running, revisionOf), column(running, (*call.Call).Encode), len(running))...,
	).QueryRow(func(row pgx.Row) error { return row.Scan(refuted) })
}
