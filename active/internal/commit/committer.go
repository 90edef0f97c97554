// Package commit makes every change to the stored calls.
//
// One goroutine, the [Committer], makes all of a process's commits and waits for nothing
// else. The requests that pile up in its [Inbox] while one transaction is syncing all go
// into the next. So a lone call is committed at once, and many concurrent calls share one
// fsync. The same commits claim calls for idle workers.
//
// The store counts as down from a commit that fails until one succeeds.
package commit

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// outagePause keeps the committer from spinning on a store that fails at once.
const outagePause = 100 * time.Millisecond

// Workers run the attempts that commits claim. Their methods run in the committer, and so must not block.
type Workers interface {
	// Idle counts the workers that have nothing to do, and are not kept in reserve.
	Idle() int
	// Offer fills in what a batch may start, and on which workers. No commit is under way meanwhile.
	Offer(*plan.Batch)
}

// Result is what became of a commit. Plan is nil if it failed.
type Result struct {
	Batch *plan.Batch
	Plan  *plan.Plan
	Began time.Time
	Took  time.Duration
}

// Committer commits what comes into its inbox.
type Committer struct {
	Store      store.Store
	Inbox      *Inbox
	Settings   *Settings
	Workers    Workers
	QueueLimit int64 // The most unfinished calls of one method.
	// Report is told of each commit, before its edits are answered. It must start
	// the attempts that the commit has claimed, and must not block.
	Report func(Result)
	Logger *slog.Logger

	outage atomic.Pointer[error]
	// The rest belong to Run.
	counts    groupCounts
	gatherer  gatherer
	budget    store.Budget
	intake    intake
	newcomers newcomers
}

// Outage returns why the store is down, or nil if it is not.
func (m *Committer) Outage() error {
	if err := m.outage.Load(); err != nil {
		return *err
	}
	return nil
}

// Run commits until ctx ends, and then closes the inbox.
func (m *Committer) Run(ctx context.Context) {
	defer close(m.Inbox.closed)
	m.gatherer.yield = runtime.Gosched
	ticker := time.NewTicker(wake.Tick)
	defer ticker.Stop()
	for m.Inbox.Poll(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticker.C:
			m.counts.prune(time.Now())
			m.Inbox.Poll()
		case <-m.Inbox.filled:
			m.pass(ctx)
		}
	}
}

// pass commits one batch.
func (m *Committer) pass(ctx context.Context) {
	m.gatherer.gather(m.Inbox)
	taken, more := m.Inbox.take(m.intake.limit(m.Workers.Idle()), m.budget.Bytes())
	m.intake.flooded = false
	requests := taken.all()
	batch := m.batchOf(requests)
	// A worker is idle before it asks for a commit, so the workers are read after the requests.
	m.Workers.Offer(batch)
	if len(requests) == 0 && (!taken.poll || batch.Offers == nil) && !batch.Probe {
		return
	}
	began := time.Now()
	planned, err := m.commit(ctx, batch, requests)
	m.budget.Adapt(time.Since(began), more || (err == nil && planned.More), err)
	if err == nil {
		m.intake = m.intake.after(planned, more)
	} else if errors.Is(err, store.ErrRefused) && len(requests) > 0 {
		requests, err = m.commitSingly(ctx, requests)
	}
	if err != nil {
		m.fail(ctx, requests, err)
	}
}

// batchOf needs the edits to come before the arrivals.
func (m *Committer) batchOf(requests []*Request) *plan.Batch {
	settings := m.Settings.Load()
	edits := len(requests)
	if i := slices.IndexFunc(requests, func(r *Request) bool { return r.Arrival != nil }); i >= 0 {
		edits = i
	}
	batch := &plan.Batch{
		Edits: make([]plan.Edit, edits), Arrivals: make([]*call.Call, len(requests)-edits),
		Advances: map[*call.Call]plan.Advance{}, Series: map[*call.Call]*plan.Series{},
		QueueLimit: m.QueueLimit, Limits: settings.Limits, Counted: m.counts.known(settings.Limits, time.Now()),
		RestoredAt: settings.RestoredAt, ReadBytes: m.budget.Bytes(), Probe: m.Outage() != nil,
	}
	for i, r := range requests[:edits] {
		batch.Edits[i] = r.Edit
	}
	for i, r := range requests[edits:] {
		c, limited := r.Arrival, batch.Limits.Of(r.Arrival.Method)
		c.Newcomer = m.newcomers.is(c.Group) && limited.Each == nil && limited.Groups[c.Group] == nil // Limits go by the queues.
		batch.Arrivals[i] = c
		if r.Advance != nil {
			batch.Advances[r.Arrival] = *r.Advance
		}
		if r.series != nil {
			batch.Series[r.Arrival] = r.series
		}
	}
	return batch
}

// commit stores the batch of some requests, and answers them. After an error, none has been answered.
func (m *Committer) commit(ctx context.Context, batch *plan.Batch, requests []*Request) (*plan.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	began := time.Now()
	planned, err := m.Store.Commit(ctx, batch)
	result := Result{batch, planned, began, time.Since(began)}
	if err != nil {
		m.counts = groupCounts{} // The plan may be stored all the same.
		m.Report(Result{Batch: batch})
		return nil, err
	}
	m.counts.keep(batch, planned, began)
	if m.outage.Swap(nil) != nil {
		m.Logger.Info("the store works again")
	}
	for series, obstacle := range planned.Obstacles {
		series.Obstacle = obstacle
	}
	for i, answer := range planned.Arrived {
		m.answer(requests[len(batch.Edits)+i], answer)
	}
	m.Report(result)
	for i, answer := range planned.Edited {
		m.answer(requests[i], answer)
	}
	return planned, nil
}

// answer passes an answer on. A request that was not decided is put into a later batch
// instead, unless it is part of a series, which only its caller can repeat in order.
func (m *Committer) answer(r *Request, answer plan.Answer) {
	switch {
	case !errors.Is(answer.Err, plan.ErrBusy) || r.series != nil:
		r.answer(answer)
	case answer.Unread > 0:
		r.Bytes = max(r.Bytes, answer.Unread)
		m.Inbox.Add(r)
	default:
		r.Known = nil // The call may be busy only in that it has changed.
		r.pause = nextBusyPause(r.pause)
		time.AfterFunc(r.pause, func() { m.Inbox.Add(r) })
	}
}

// nextBusyPause has a request whose object is busy wait twice as long each time.
func nextBusyPause(last time.Duration) time.Duration {
	return min(max(2*last, time.Millisecond), 32*time.Millisecond)
}

// commitSingly keeps one call that the database objects to from failing its
// batch. With an error it returns the requests that are still unanswered.
func (m *Committer) commitSingly(ctx context.Context, requests []*Request) (left []*Request, _ error) {
	defer m.Inbox.Poll()
	for i, r := range requests {
		if _, err := m.commit(ctx, m.batchOf(requests[i:i+1]), requests[i:i+1]); errors.Is(err, store.ErrRefused) {
			m.Logger.Error("the store refused a call", "error", err)
			r.answer(plan.Answer{Err: err})
		} else if err != nil {
			return requests[i:], err
		}
	}
	return nil, nil
}

// fail notes that the store is down. The committer then probes it until it is back.
func (m *Committer) fail(ctx context.Context, unanswered []*Request, err error) {
	if ctx.Err() != nil {
		return
	}
	if m.outage.Swap(&err) == nil {
		m.Logger.Error("the store is unavailable; calls are refused until it is back", "error", err)
	}
	m.Inbox.refuse(unanswered, err)
	wake.Sleep(ctx, outagePause)
}
