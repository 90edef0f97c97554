package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// committer is what one commit leaves for the next.
type committer struct {
	sequence call.Sequence
	// backlog is as it was last counted, plus this process's changes since.
	backlog   call.Tally
	nextCount time.Time
	// due holds the lanes that held a call in the last snapshot, unless the pool was halted.
	due []plan.Lane
	// plain counts the latest snapshots that were plain; see guess.go.
	plain int
}

// The backlog is counted this often, or as seldom as it takes to block commits
// at most a tenth of the time. Counting is slow while an old snapshot is held.
const (
	countEvery   = 250 * time.Millisecond
	countAtLeast = 5 * time.Second
)

// Commit implements store.Store, in two round trips: one to take the snapshot,
// and one to write the plan. The lanes may take another, and so do edits that
// only name their calls. A snapshot that can be guessed takes none.
func (s *Store) Commit(ctx context.Context, batch *plan.Batch) (planned *plan.Plan, err error) {
	err = s.use(ctx, s.writer, func(conn *pgx.Conn) error {
		if planned, err = s.commit(ctx, conn, batch); refused(err) {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // Otherwise the pool would close the connection.
			return fmt.Errorf("%w: %w", store.ErrRefused, err)
		}
		return err
	})
	if err != nil {
		s.nextCount = time.Time{} // The plan may be stored all the same.
		return nil, err
	}
	s.backlog.Merge(planned.Tally)
	s.fronts.lower(planned.Writes)
	if len(planned.Updates)+len(planned.Inserts) > 0 {
		s.churn.Add(int64(len(planned.Updates)))
		s.announce()
	}
	return planned, nil
}

func (s *Store) commit(ctx context.Context, conn *pgx.Conn, batch *plan.Batch) (*plan.Plan, error) {
	if guess := s.guess(batch); guess != nil {
		if planned, err := s.commitGuess(ctx, conn, batch, guess); planned != nil || err != nil {
			return planned, err
		}
	}
	snapshot, err := s.takeSnapshot(ctx, conn, batch)
	if err != nil {
		return nil, err
	}
	s.setClock(snapshot.Now)
	if s.plain++; len(s.due) > 0 || !isPlain(snapshot) {
		s.plain = 0
	}
	planned := s.plan(batch, snapshot)

	var last script
	last.execute(planned.Writes)
	last.Queue(`COMMIT`)
	return planned, last.send(ctx, conn)
}

func (s *Store) plan(batch *plan.Batch, snapshot *plan.Snapshot) *plan.Plan {
	snapshot.Sequence = s.sequence
	planned := batch.Plan(snapshot)
	s.sequence = planned.Sequence
	return planned
}

// begin opens a transaction in which each statement sees what was committed before it.
func (s *script) begin(limits string) {
	s.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	s.Queue(limits)
}

func (s *Store) countIsDue(batch *plan.Batch) bool {
	return (len(batch.Arrivals) > 0 || batch.Offers != nil) && time.Now().After(s.nextCount)
}

// count adds the statement that counts the backlog.
func (s *Store) count(q *script) {
	began, backlog := time.Now(), q.backlog()
	q.then(func() {
		s.backlog, s.nextCount = backlog, began.Add(min(max(10*time.Since(began), countEvery), countAtLeast))
	})
}

// takeSnapshot opens the transaction and reads what the batch depends on. Reading a
// lane is costly even when it is empty, so that waits for a round trip of its own
// unless the last commit found calls in it. It also has to wait for any meters.
func (s *Store) takeSnapshot(ctx context.Context, conn *pgx.Conn, batch *plan.Batch) (*plan.Snapshot, error) {
	var opening script
	opening.begin(s.limits)
	// What to lock for named calls depends on their heads, and which backends to serve depends on the
	// backlog. A batch with nothing else to do is a look for the calls that other replicas have stored.
	var heads map[call.Name]plan.Head
	if names := batch.Names(); names != nil {
		heads = opening.heads(names)
	}
	counts := s.countIsDue(batch) || len(batch.Edits)+len(batch.Arrivals) == 0
	if counts {
		s.count(&opening)
	}
	first := &opening
	if heads != nil || counts {
		if err := opening.send(ctx, conn); err != nil {
			return nil, err
		}
		first = &script{}
	}
	snapshot := first.snapshot(batch, heads, s.backlog)
	read := s.due
	if s.due = nil; batch.Metered(snapshot) != nil {
		read = nil
	}
	first.findDue(&s.due, snapshot, batch, &s.fronts)
	first.readLanes(snapshot, batch, read, &s.fronts)
	first.readSlot(s.holder, &s.sequence.Slot)
	first.readClock(snapshot, batch)
	if err := first.send(ctx, conn); err != nil {
		return nil, err
	}

	var second script
	unread := slices.DeleteFunc(slices.Clone(s.due), func(lane plan.Lane) bool { return slices.Contains(read, lane) })
	second.readLanes(snapshot, batch, unread, &s.fronts)
	if second.Len() == 0 {
		return snapshot, nil
	}
	second.readClock(snapshot, batch)
	return snapshot, second.send(ctx, conn)
}

// refused reports a data exception, a broken constraint or an exceeded limit.
func refused(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"22", "23", "54"}, cause.Code[:2])
}
