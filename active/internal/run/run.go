// Package run runs the attempts that this process has claimed, and keeps the store's claims true.
//
// A [Runner] offers its idle workers to each commit and starts what the commit claims, so it
// always knows which attempts ought to be running here. Its reconciler compares those with the
// stored claims. That one check recovers from crashes, lost replies, failovers and dead replicas.
package run

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
)

// Config holds what a Runner works with. Only Tracer may be nil.
type Config struct {
	Store   store.Store
	Inbox   *commit.Inbox
	Pool    *pool.Pool
	Workers int
	Node    string
	// Retries has the pauses between attempts. Each backend has the rest of its policy.
	Retries call.Policy
	Logger  *slog.Logger
	Metrics *telemetry.Metrics
	Tracer  trace.Tracer
}

// Runner runs this process's attempts.
type Runner struct {
	config      Config
	claimant    call.Claimant
	registry    atomic.Pointer[registry]
	registering sync.Mutex
	attempts    attempts
	fetchers    fetchers
	held        held

	// These belong to the committer.
	offered  *registry       // What the commit that is under way goes by.
	looks    []chan struct{} // For EndLook to close.
	served   int64           // It counts the claims.
	nextPoll time.Time       // When a rate or a pace lets another call start.

	succeeded atomic.Int64
	stopping  atomic.Bool
	stopped   chan struct{} // It is closed once stopping is set.
	leaseLost atomic.Bool
	settled   chan struct{} // It is closed once the runner is stopping and every attempt's end is stored.
	settle    func()
}

// New returns a Runner that has no methods yet.
func New(config Config) *Runner {
	r := &Runner{
		config:   config,
		claimant: call.Claimant{Owner: rand.Text(), Node: config.Node},
		attempts: attempts{bySeq: map[int64]*Attempt{}},
		fetchers: fetchers{waiting: map[call.Backend][]*plan.Fetcher{}, replies: map[*plan.Fetcher]chan []*call.Call{}},
		stopped:  make(chan struct{}),
		settled:  make(chan struct{}),
	}
	r.registry.Store(&registry{map[call.Backend]*backend{}, map[string]call.Route{}})
	_, r.attempts.needLease = config.Store.(store.Shared)
	r.settle = sync.OnceFunc(func() { close(r.settled) })
	return r
}

// Succeeded counts the successful attempts whose end this process has stored.
func (r *Runner) Succeeded() int64 { return r.succeeded.Load() }

// Observe tells the attempts what a commit has found or changed, and starts those that it has claimed.
func (r *Runner) Observe(batch *plan.Batch, planned *plan.Plan) {
	for i, answer := range planned.Edited {
		if answer.EndsAttempt {
			r.count(answer.Call, answer.Call.Attempts)
		}
		r.follow(batch.Edits[i].Name, answer)
	}
	for i, c := range planned.Started {
		if c.State == call.Running {
			r.start(c, planned.Claims[i].Lane)
		}
	}
	for _, update := range planned.Updates {
		r.countFetched(update)
	}
	r.deliver(planned)
	r.advanceTurns(planned)
	if planned.More || len(planned.Started) >= store.MaxCalls {
		r.config.Inbox.Poll() // There may be more of both work and workers.
	}
}

// StopClaiming lets no further attempt start.
func (r *Runner) StopClaiming() {
	if !r.stopping.Swap(true) {
		close(r.stopped)
	}
	r.config.Inbox.Poll()
}

// grace is the time given to each step of a shutdown that follows the drain.
const grace = 500 * time.Millisecond

// Drain lets handlers finish for a time, then asks them to stop, and then gives up on them.
func (r *Runner) Drain(limit time.Duration) {
	settles := func(within time.Duration) bool {
		select {
		case <-r.settled:
			return true
		case <-time.After(within):
			return false
		}
	}
	r.StopClaiming()
	done := settles(limit)
	r.attempts.release()
	if done || settles(grace) {
		return
	}
	r.config.Pool.Evict()
	if !settles(grace) {
		r.config.Logger.Warn("the store did not take the end of some attempts; they will count as lost and run again")
	}
}
