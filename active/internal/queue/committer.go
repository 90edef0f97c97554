package queue

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	// tick bounds how late anything is noticed that no signal announces.
	tick = 250 * time.Millisecond
	// storeTimeout is how long the store has to answer before it counts as down.
	storeTimeout = 5 * time.Second
	// outagePause keeps the committer from spinning on a store that fails at once.
	outagePause = 100 * time.Millisecond
)

// nextBusyPause has a request whose object is busy wait twice as long each time.
func nextBusyPause(last time.Duration) time.Duration {
	return min(max(2*last, time.Millisecond), 32*time.Millisecond)
}

// committer makes every commit, and does nothing else that can wait. Its fields
// belong to its goroutine.
type committer struct {
	*Queue
	turns    turns
	counts   groupCounts
	gatherer gatherer
	budget   budget
	intake   intake
}

func newCommitter(q *Queue) *committer {
	return &committer{Queue: q, turns: newTurns(q), gatherer: gatherer{yield: runtime.Gosched}}
}

func (m *committer) run(ctx context.Context) {
	settle := sync.OnceFunc(func() { close(m.settled) })
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for m.inbox.requestPoll(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			m.counts.prune(time.Now())
			m.inbox.requestPoll()
		case <-m.turns.again.C:
			m.inbox.requestPoll()
		case <-m.inbox.wake:
			m.pass(ctx)
		}
		if m.stopping.Load() && m.attempts.count() == 0 {
			settle()
		}
	}
}

// pass commits one batch.
func (m *committer) pass(ctx context.Context) {
	m.gatherer.gather(&m.inbox)
	w, more := m.inbox.take(m.intake.limit(m.pool.IdleCount()), m.budget.bytes())
	m.intake.flooded = false
	// A worker is idle before it asks for a commit, so the workers are read after the requests.
	var workers []int64
	if !m.stopping.Load() && m.attempts.mayStart() {
		workers = m.pool.Idle(maxBatch)
	}
	if w.size() == 0 && (!w.poll || len(workers) == 0) && m.Failure() == nil {
		return
	}
	began := time.Now()
	planned, err := m.commit(ctx, w, workers)
	m.budget.adapt(time.Since(began), more || (err == nil && planned.More), err)
	if err == nil {
		m.intake = m.intake.after(planned, more)
	} else if errors.Is(err, store.ErrRefused) && w.size() > 0 {
		w, err = m.commitSingly(ctx, w)
	}
	if err != nil {
		m.fail(ctx, w, err)
	}
}

// commit stores work, answers it and starts what it claims. After an error, none
// of the work has been answered.
func (m *committer) commit(ctx context.Context, w work, workers []int64) (*plan.Plan, error) {
	batch := m.batchOf(w, workers)
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	began := time.Now()
	planned, err := m.store.Commit(ctx, batch)
	if err != nil {
		m.metrics.commitErrors.Inc()
		m.counts = groupCounts{} // The plan may be stored all the same.
		return nil, err
	}
	m.counts.keep(batch, planned, began)
	m.metrics.committed(planned, time.Since(began))
	if len(planned.Events) > 0 {
		m.feed.unpublished.raise()
	}
	m.clock.observe(planned, began)
	if m.failure.Swap(nil) != nil {
		m.config.Logger.Info("the store works again")
	}

	for series, obstacle := range planned.Obstacles {
		series.Obstacle = obstacle
	}
	for i, r := range w.arrivals {
		m.answer(r, planned.Arrived[i])
	}
	for i, r := range w.edits {
		if c := planned.Edited[i].Call; planned.Edited[i].EndsAttempt {
			m.count(c, c.Attempts)
		}
		m.observe(r.Call.Seq, planned.Edited[i], planned.Now)
		m.answer(r, planned.Edited[i])
	}
	m.dispatch(planned)
	m.turns.advance(batch, planned)
	return planned, nil
}

func (m *committer) batchOf(w work, workers []int64) *plan.Batch {
	batch := &plan.Batch{
		Edits: make([]plan.Edit, len(w.edits)), Arrivals: make([]*call.Call, len(w.arrivals)), QueueLimit: m.config.Limit,
		Claimant: m.claimant, Workers: workers, LaneBytes: m.budget.bytes(), Probe: m.Failure() != nil,
		Steps: map[*call.Call]plan.Step{}, Series: map[*call.Call]*plan.Series{}, Limits: *m.limits.Load(),
	}
	for i, r := range w.edits {
		batch.Edits[i] = r.Edit
	}
	for i, r := range w.arrivals {
		if batch.Arrivals[i] = r.Call; r.step != nil {
			batch.Steps[r.Call] = *r.step
		}
		if r.series != nil {
			batch.Series[r.Call] = r.series
		}
	}
	batch.Counted = m.counts.known(batch, time.Now())
	if len(workers) > 0 {
		m.turns.open(batch)
	}
	return batch
}

// answer passes an answer on. A request whose object was busy is put into a later batch
// instead, unless it is part of a series, which only its caller can repeat in order.
func (m *committer) answer(r *request, answer plan.Answer) {
	if !errors.Is(answer.Err, plan.ErrBusy) || r.series != nil {
		r.done(answer)
		return
	}
	r.Current = false // The call may be busy only in that it has changed.
	r.pause = nextBusyPause(r.pause)
	time.AfterFunc(r.pause, func() { m.inbox.add(r) })
}

// commitSingly keeps one call that the database objects to from failing its
// batch. With an error it returns the work that is still unanswered.
func (m *committer) commitSingly(ctx context.Context, w work) (left work, _ error) {
	defer m.inbox.requestPoll()
	requests := w.all()
	for i, r := range requests {
		var one work
		one.add(r)
		if _, err := m.commit(ctx, one, nil); errors.Is(err, store.ErrRefused) {
			m.config.Logger.Error("the store refused a call", "error", err)
			r.done(plan.Answer{Err: err})
		} else if err != nil {
			left.add(requests[i:]...)
			return left, err
		}
	}
	return left, nil
}

// fail notes that the store is down. The committer then probes it until it is back.
func (m *committer) fail(ctx context.Context, unanswered work, err error) {
	if ctx.Err() != nil {
		return
	}
	if m.failure.Swap(&err) == nil {
		m.config.Logger.Error("the store is unavailable; calls are refused until it is back", "error", err)
	}
	m.inbox.refuse(unanswered, err)
	rest(ctx, outagePause)
}

// observe tells whoever follows a call, watcher or attempt, what the store holds.
// That counts even if it is older than what they knew, as after a failover.
func (m *committer) observe(seq int64, answer plan.Answer, at call.Time) {
	c, a := answer.Call, m.attempts.of(seq)
	if c == nil {
		if a != nil && errors.Is(answer.Err, call.ErrNotFound) {
			m.attempts.remove(a)
		}
		return
	}
	m.watches.publish(c)
	if a != nil {
		if earlier := a.latest.Swap(c); c.Heard != earlier.Heard {
			a.heardFromOutside(earlier, c)
		}
		if c.Claim() != a.Call.Claim() {
			m.attempts.remove(a)
		} else if c.CancelRequested {
			a.interrupt(errCancelled)
		}
		if a.Call.Suspect {
			m.inbox.requestPoll() // If its probation is over, the next suspect need not wait for a tick.
		}
	}
	// A short pause would be distorted by waiting for the next tick.
	if answer.Changed && c.Resting(at) && c.Due.Sub(at) < 10*tick {
		time.AfterFunc(c.Due.Sub(m.store.Now())+time.Millisecond, m.alarmDue.raise)
	}
}

// dispatch starts the attempts that a commit has claimed.
func (m *committer) dispatch(planned *plan.Plan) {
	for _, c := range planned.Started {
		m.watches.publish(c)
		m.start(c)
	}
	if planned.More || len(planned.Started) == maxBatch {
		m.inbox.requestPoll() // There may be more of both work and workers.
	}
}
