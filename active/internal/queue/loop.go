package queue

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/store"
)

const (
	// tick bounds how late anything is noticed that no signal announces.
	tick = 250 * time.Millisecond
	// storeTimeout is how long the store has to answer before it counts as down.
	storeTimeout = 5 * time.Second
	// outagePause keeps the loop from spinning on a store that fails at once.
	outagePause = 100 * time.Millisecond
)

// loop is the commit loop. Its fields belong to its goroutine.
type loop struct {
	*Queue
	lanes     []store.Lane // in the order of their turns
	backlog   store.Tally
	gatherer  gatherer
	nextAudit time.Time
}

func newLoop(q *Queue) *loop {
	l := &loop{Queue: q, backlog: store.Tally{}, gatherer: gatherer{yield: runtime.Gosched}}
	for _, name := range slices.Sorted(maps.Keys(q.methods)) {
		l.lanes = append(l.lanes, store.Lane{Method: name}, store.Lane{Method: name, Suspect: true})
	}
	return l
}

func (l *loop) run(ctx context.Context) {
	settle := sync.OnceFunc(func() { close(l.settled) })
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	l.inspect(ctx)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			l.inspect(ctx)
		case <-l.inbox.wake:
			l.pass(ctx)
		}
		if l.stopping.Load() && l.attempts.count() == 0 {
			settle()
		}
	}
}

// pass commits one batch.
func (l *loop) pass(ctx context.Context) {
	l.gatherer.gather(&l.inbox)
	w := l.inbox.take()
	var workers []int64
	if !l.stopping.Load() && l.attempts.mayStart() {
		workers = l.pool.Idle(maxBatch)
	}
	if w.size() == 0 && (!w.poll || len(workers) == 0) && l.Failure() == nil {
		return
	}
	left, err := l.commit(ctx, w, workers)
	if errors.Is(err, store.ErrRefused) && left.size() > 0 {
		left, err = l.commitSingly(ctx, left)
	}
	if err != nil {
		l.fail(ctx, left, err)
	}
}

// commit stores work and starts what it claims. With an error it returns the
// work that is still unanswered.
func (l *loop) commit(ctx context.Context, w work, workers []int64) (work, error) {
	batch := &store.Batch{Claimant: l.claimant, Workers: workers, Room: map[string]int64{}, Probe: l.Failure() != nil}
	w.edits, batch.Changes = l.prepare(w.edits)
	for _, a := range w.arrivals {
		batch.Arrivals = append(batch.Arrivals, a.call)
		batch.Room[a.call.Method] = l.config.Limit - l.backlog[a.call.Method].Total()
	}
	if len(workers) > 0 {
		onProbation := l.attempts.onProbation()
		batch.Lanes = slices.DeleteFunc(slices.Clone(l.lanes), func(lane store.Lane) bool { return lane.Suspect && onProbation })
	}

	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	began := time.Now()
	result, err := l.store.Commit(ctx, batch)
	if err != nil {
		l.metrics.commitErrors.Inc()
		return w, err
	}
	l.metrics.committed(w.size()+len(result.Claims), time.Since(began))
	if l.failure.Swap(nil) != nil {
		l.config.Logger.Info("the store works again")
	}
	l.backlog.Merge(result.Tally)

	var stale []*edit
	for i, e := range w.edits {
		if result.Applied[i] {
			l.changed(batch.Changes[i])
			e.finish(batch.Changes[i].New, nil)
		} else {
			stale = append(stale, e)
		}
	}
	l.dispatch(batch, result)
	for i, a := range w.arrivals {
		a.reply.send(result.Verdicts[i], nil)
	}
	return l.rebase(ctx, stale)
}

// prepare returns the edits that have something to change, and their changes.
func (l *loop) prepare(edits []*edit) (kept []*edit, changes []store.Change) {
	now := l.store.Now()
	for _, e := range edits {
		if a := l.attempts.of(e.base.Seq); a != nil && a.latest.Revision > e.base.Revision {
			e.base = a.latest
		}
		next, err := e.transition(e.base, now)
		if err != nil || next == e.base {
			e.finish(next, err)
			continue
		}
		kept, changes = append(kept, e), append(changes, store.Change{Old: e.base, New: next})
	}
	return kept, changes
}

// rebase queues edits again that were made from an old revision.
func (l *loop) rebase(ctx context.Context, stale []*edit) (work, error) {
	if len(stale) == 0 {
		return work{}, nil
	}
	seqs := make([]int64, len(stale))
	for i, e := range stale {
		seqs[i] = e.base.Seq
	}
	calls, err := l.store.GetAll(ctx, seqs)
	if err != nil {
		return work{edits: stale}, err
	}
	for _, e := range stale {
		i := slices.IndexFunc(calls, func(call *store.Call) bool { return call.Seq == e.base.Seq })
		if i < 0 {
			e.finish(nil, store.ErrNotFound)
			continue
		}
		e.base = calls[i]
		l.observe(e.base)
		l.inbox.addEdits(e)
	}
	return work{}, nil
}

// commitSingly keeps one call that the database objects to from failing its batch.
func (l *loop) commitSingly(ctx context.Context, w work) (work, error) {
	defer l.inbox.requestPoll()
	for w.size() > 0 {
		var one work
		if len(w.edits) > 0 {
			one.edits, w.edits = w.edits[:1:1], w.edits[1:]
		} else {
			one.arrivals, w.arrivals = w.arrivals[:1:1], w.arrivals[1:]
		}
		left, err := l.commit(ctx, one, nil)
		if err == nil {
			continue
		}
		if !errors.Is(err, store.ErrRefused) {
			return work{arrivals: append(left.arrivals, w.arrivals...), edits: append(left.edits, w.edits...)}, err
		}
		l.config.Logger.Error("the store refused a call", "error", err)
		for _, a := range left.arrivals {
			a.reply.send(store.Verdict{}, err)
		}
		for _, e := range left.edits {
			e.finish(nil, err)
		}
	}
	return work{}, nil
}

// fail notes that the store is down. The loop then probes it until it is back.
func (l *loop) fail(ctx context.Context, unanswered work, err error) {
	if ctx.Err() != nil {
		return
	}
	if l.failure.Swap(&err) == nil {
		l.config.Logger.Error("the store is unavailable; calls are refused until it is back", "error", err)
	}
	l.inbox.refuse(unanswered, err)
	rest(ctx, outagePause)
}

// changed acts on a change that has been stored.
func (l *loop) changed(change store.Change) {
	call := change.New
	l.observe(call)
	l.metrics.changed(call)
	if change.Old.Suspect && call.State != store.Running {
		l.inbox.requestPoll() // its probation is over, so the next suspect need not wait for a tick
	}
	// A short pause would be distorted by waiting for the next tick.
	if pause := call.Due.Sub(l.store.Now()); call.State == store.Retrying && pause < 10*tick {
		time.AfterFunc(pause+time.Millisecond, l.inbox.requestPoll)
	}
}

// observe tells whoever follows a call, watcher or attempt, of a stored revision.
func (l *loop) observe(call *store.Call) {
	l.watches.publish(call)
	a := l.attempts.of(call.Seq)
	if a == nil || call.Revision <= a.latest.Revision {
		return
	}
	a.latest = call
	if !call.Runs(a.Call.Attempts) {
		l.attempts.remove(a)
	} else if call.CancelRequested {
		a.interrupt(errCancelled)
	}
}

// dispatch starts the attempts that a commit has claimed.
func (l *loop) dispatch(batch *store.Batch, result *store.Result) {
	started := 0
	for _, call := range slices.Concat(result.Claims, result.Inserts) {
		if call.State == store.Running {
			l.watches.publish(call)
			l.start(call)
			started++
		}
	}
	if result.NextLane > 0 {
		next := slices.Index(l.lanes, batch.Lanes[result.NextLane-1]) + 1
		l.lanes = slices.Concat(l.lanes[next:], l.lanes[:next])
	}
	if started == maxBatch {
		l.inbox.requestPoll() // there may be more of both work and workers
	}
}
