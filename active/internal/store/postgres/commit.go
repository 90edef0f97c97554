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
	// anyDue is set if the lanes held a call in the last snapshot, and the pool was not halted.
	anyDue bool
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
	if s.plain++; s.anyDue || !isPlain(snapshot) {
		s.plain = 0
	}
	planned := s.plan(batch, snapshot)

	var last script
	last.execute(planned.Writes)
	last.Queue(`COMMIT`)
	return planned, last.send(ctx, conn)
}

func (s *Store) plan(batch *plan.Batch, snapshot *plan.Snapshot) *plan.Plan {
	snapshot.Sequence, snapshot.Backlog = s.sequence, s.backlog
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
	return len(batch.Arrivals) > 0 && time.Now().After(s.nextCount)
}

// takeSnapshot opens the transaction and reads what the batch depends on. Reading the
// lanes is costly even when they are empty, so it waits for a round trip of its own
// unless the last commit found calls in them. It also has to wait for any meters.
func (s *Store) takeSnapshot(ctx context.Context, conn *pgx.Conn, batch *plan.Batch) (*plan.Snapshot, error) {
	var first script
	first.begin(s.limits)
	var heads map[call.Name]plan.Head
	if names := batch.Names(); names != nil { // What to lock for these depends on their heads.
		heads = first.heads(names)
		if err := first.send(ctx, conn); err != nil {
			return nil, err
		}
		first = script{}
	}
	snapshot := first.snapshot(batch, heads)
	first.findDue(&s.anyDue, snapshot, batch)
	lanesAtOnce := s.anyDue && batch.Metered() == nil
	if lanesAtOnce {
		first.readLanes(snapshot, batch)
	}
	began := time.Now()
	if s.countIsDue(batch) {
		s.backlog = first.backlog()
		first.then(func() { s.nextCount = began.Add(min(max(10*time.Since(began), countEvery), countAtLeast)) })
	}
	first.readSlot(s.holder, &s.sequence.Slot)
	first.readClock(snapshot, batch)
	if err := first.send(ctx, conn); err != nil || lanesAtOnce || !s.anyDue {
		return snapshot, err
	}

	var second script
	second.readLanes(snapshot, batch)
	second.readClock(snapshot, batch)
	return snapshot, second.send(ctx, conn)
}

// refused reports a data exception, a broken constraint or an exceeded limit.
func refused(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"22", "23", "54"}, cause.Code[:2])
}
