// Package queue moves calls between callers, the store and the pool.
//
// Every write goes through one goroutine, the committer. The requests that pile up in
// its inbox while one transaction is syncing all go into the next. So a lone call is
// committed at once, and many concurrent calls share one fsync. The same commits claim
// work for idle workers, so the queue always knows which attempts ought to be running here.
//
// The committer waits for nothing but its commits. Each other job has a goroutine
// of its own, and changes a call by asking the committer for an edit:
//
//   - The reconciler compares the stored claims with the attempts here. That one
//     check recovers from crashes, lost replies, failovers and dead replicas.
//   - The lease says that this process is alive, if the store is shared.
//   - Watches follow what other processes commit.
//   - Alarms update the calls that start, retry, expire or stall because time has passed.
//   - Pacing ends once a backend has recovered, and wakes the calls that waited for it.
//   - The feed is published, and relayed to subscribers as calls of their own.
//   - The retention erases old once calls, and slows down while new calls arrive.
//   - Upkeep stores progress notes, deletes expired calls, maintains the store,
//     and mends due times after the clock has stepped back.
package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/gate"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/store"
)

// ErrClosed is the answer of a queue that has shut down.
var ErrClosed = errors.New("the queue has shut down")

// Config is a queue's settings. Only Metrics and Tracer may be nil.
type Config struct {
	Store          store.Store
	Node           string
	Workers        int
	MaxAbandoned   int
	Limit          int64 // The most unfinished calls of one method.
	Backoff        Backoff
	Drain          time.Duration
	Lease          time.Duration
	Retention      time.Duration
	EventRetention time.Duration
	AuditRetention time.Duration
	Logger         *slog.Logger
	Metrics        prometheus.Registerer
	Tracer         trace.Tracer
}

// Method is a kind of call that this process can run.
type Method struct {
	Name             string
	Timeout          time.Duration
	HeartbeatTimeout time.Duration
	MaxAttempts      int32
	// Patience is how long a call may go without a heartbeat or an answer after Handle has
	// returned ErrDeferred. If it is zero, that error fails the attempt like any other.
	Patience time.Duration
	// Pace slows the method down while most of its calls fail.
	Pace   bool
	Handle func(context.Context, *Attempt) (*anypb.Any, error)
	// Redact, if not nil, returns what may stay of a call that is erased.
	Redact func(*call.Call) call.Remains
}

// method is a Method as this process runs it.
type method struct {
	Method
	// follows names the method whose events this one delivers, if it is a subscriber.
	follows   string
	retention retention
	running   atomic.Int32 // The handlers that hold a worker.
	pacer     pacer
	// owesWake is set from the end of pacing until the retrying calls have been made due. Only endPacing uses it.
	owesWake bool

	waitSeconds, runSeconds prometheus.Observer
}

// Queue is one process's view of the stored calls.
type Queue struct {
	config   Config
	store    store.Store
	shared   store.Shared // It is nil if no other process can use the store.
	claimant call.Claimant
	pool     *pool.Pool
	methods  map[string]*method // It is fixed once Run is called.
	metrics  *metrics

	inbox    inbox
	attempts attempts
	watches  watches
	clock    *clockWatch
	feed     *feed
	urgent   gate.Gate // For the reads that changes and subscribers make.
	alarmDue signal    // It is raised when an alarm should not wait for the next tick.

	readBudget budget // For reads of several calls. The committer has one of its own.

	// These are copies of the store's settings, at most a tick old.
	paused, upgraded atomic.Bool
	limits           atomic.Pointer[limit.Set]

	arrivals  atomic.Int64 // How many callers have submitted a call.
	succeeded atomic.Int64
	stopping  atomic.Bool
	draining  atomic.Bool
	leaseLost atomic.Bool
	failure   atomic.Pointer[error] // Why the store does not work, or nil.
	settled   chan struct{}         // It is closed once the queue is stopping and every attempt's end is stored.
	closed    chan struct{}
}

// New returns a queue that works once Run is called.
func New(ctx context.Context, config Config) (*Queue, error) {
	q := &Queue{
		config:   config,
		store:    config.Store,
		claimant: call.Claimant{Owner: rand.Text(), Node: config.Node},
		pool:     pool.New(config.Workers, config.MaxAbandoned),
		methods:  map[string]*method{},
		inbox:    inbox{wake: make(signal, 1)},
		attempts: attempts{bySeq: map[int64]*Attempt{}},
		watches:  watches{bySeq: map[int64]*watch{}},
		clock:    newClockWatch(config.Logger),
		feed:     newFeed(),
		urgent:   make(gate.Gate, maxUrgentReaders),
		alarmDue: make(signal, 1),
		settled:  make(chan struct{}),
		closed:   make(chan struct{}),
	}
	q.shared, q.attempts.needLease = config.Store.(store.Shared)
	q.metrics = newMetrics(q)
	if err := q.readSettings(ctx); err != nil || config.Metrics == nil {
		return q, err
	}
	return q, config.Metrics.Register(q.metrics)
}

// Register adds a method. It must come before Run.
func (q *Queue) Register(m Method) {
	q.methods[m.Name] = &method{Method: m}
	q.metrics.announce(q.methods[m.Name])
}

// Run works until ctx ends or too many handlers are abandoned, and then drains.
func (q *Queue) Run(ctx context.Context) (err error) {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var jobs sync.WaitGroup
	jobs.Go(func() { q.pool.Run(background) })
	jobs.Go(func() { newCommitter(q).run(background) })
	jobs.Go(func() { q.keepReconciling(background) })
	jobs.Go(func() { q.keepMendingDueTimes(background) })
	jobs.Go(func() { q.keepPublishing(background) })
	for _, m := range q.methods {
		if m.needsUpgrade() {
			jobs.Go(func() { q.keepUpgraded(background, m) })
		}
		if m.retention.after > 0 {
			jobs.Go(func() { q.keepErasing(background, m) })
		}
		if m.follows != "" {
			jobs.Go(func() { q.keepRelaying(background, m) })
		}
	}
	jobs.Go(func() { q.keepRingingAlarms(background) })
	jobs.Go(func() { q.every(background, tick, "could not read the store's settings", q.readSettings) })
	jobs.Go(func() { q.every(background, tick, "could not wake the calls that waited out an outage", q.endPacing) })
	jobs.Go(func() { q.every(background, tick, "could not store progress notes", q.storeProgress) })
	jobs.Go(func() {
		q.every(background, sweepEvery, "could not delete expired tickets, events and audit entries", q.sweep)
	})
	jobs.Go(func() { q.every(background, maintainEvery, "could not maintain the store", q.store.Maintain) })
	if q.shared != nil {
		jobs.Go(func() { q.keepLease(background) })
		jobs.Go(func() { q.followReplicas(background) })
	}

	select {
	case <-ctx.Done():
	case <-q.pool.Overrun():
		err = fmt.Errorf("more than %d handlers are abandoned: they ignore their context, and only a restart ends them", q.config.MaxAbandoned)
	}
	q.drain()
	stop()
	jobs.Wait()
	close(q.closed)
	return err
}

// Close closes the store, and takes the metrics that read it off their registry.
func (q *Queue) Close() error {
	if q.config.Metrics != nil {
		q.config.Metrics.Unregister(q.metrics)
	}
	return q.store.Close()
}

// StopClaiming lets no further attempt start. Calls are still accepted.
func (q *Queue) StopClaiming() {
	q.stopping.Store(true)
	q.inbox.wake.raise()
}

// grace is the time given to each step of a shutdown that follows the drain.
const grace = 500 * time.Millisecond

// drain lets handlers finish, then asks them to stop, then gives up on them.
func (q *Queue) drain() {
	settles := func(within time.Duration) bool {
		select {
		case <-q.settled:
			return true
		case <-time.After(within):
			return false
		}
	}
	q.draining.Store(true)
	q.StopClaiming()
	done := settles(q.config.Drain)
	q.attempts.release()
	if done || settles(grace) {
		return
	}
	q.pool.Evict()
	if !settles(grace) {
		q.config.Logger.Warn("the store did not take the end of some attempts; they will count as lost and run again")
	}
}

// Ready returns nil while the queue can store calls and run them, and otherwise why not.
func (q *Queue) Ready() error {
	switch {
	case q.draining.Load():
		return errors.New("the runtime is shutting down")
	case q.Failure() == nil && q.leaseLost.Load():
		return errLeaseLost
	default:
		return q.Failure()
	}
}

// Failure returns why the store does not work, or nil if it does.
func (q *Queue) Failure() error {
	if err := q.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Status describes this process's pool, and counts its successful attempts.
func (q *Queue) Status() (status pool.Status, succeeded int64) {
	return q.pool.Status(), q.succeeded.Load()
}

// signal wakes one goroutine. Signals that it has not yet seen count as one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// rest waits for d and returns true, or returns false as soon as ctx ends.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
