// Package run runs the attempts that this process has claimed, and keeps the store's claims true.
//
// A [Runner] offers its idle workers to each commit and starts what the commit claims, so it
// always knows which attempts ought to be running here. Its reconciler compares those with the
// stored claims. That one check recovers from crashes, lost replies, failovers and dead replicas.
package run

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/pace"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
)

// Method is a kind of call that this process can run.
type Method struct {
	Name             string
	Timeout          time.Duration
	HeartbeatTimeout time.Duration
	MaxAttempts      int32
	// CallbackTimeout is how long a call may go without a heartbeat or an answer after Handle
	// has returned ErrDeferred. If it is zero, that error fails the attempt like any other.
	CallbackTimeout time.Duration
	// Pace slows the method down while its backend is in trouble.
	Pace bool
	// Subscriber says that the method delivers events. Its calls are retried whatever
	// their error, since it must miss none, and it gets only a share of the workers.
	Subscriber bool
	Handle     func(context.Context, *Attempt) (*anypb.Any, error)
}

// method is a Method as this process runs it.
type method struct {
	Method
	metrics *telemetry.Method
	running atomic.Int32 // The handlers that hold a worker.
	pacer   pace.Pacer
	pacing  atomic.Bool // The log says that the method is paced.
	// owesWake is set from the end of an outage until the retrying calls have been made due. Only EndPacing uses it.
	owesWake bool
}

// Config holds what a Runner works with. Only Tracer may be nil.
type Config struct {
	Store   store.Store
	Inbox   *commit.Inbox
	Pool    *pool.Pool
	Workers int
	Node    string
	// Retries has the pauses between attempts. Each method has the rest of its policy.
	Retries call.Policy
	Logger  *slog.Logger
	Metrics *telemetry.Metrics
	Tracer  trace.Tracer
}

// Runner runs this process's attempts.
type Runner struct {
	config      Config
	claimant    call.Claimant
	methods     map[string]*method // It is fixed before the first commit.
	registering sync.Mutex         // Until then, only a scrape of the metrics can come at the same time as Register.
	attempts    attempts
	turns       turns

	succeeded atomic.Int64
	stopping  atomic.Bool
	leaseLost atomic.Bool
	settled   chan struct{} // It is closed once the runner is stopping and every attempt's end is stored.
	settle    func()
}

// New returns a Runner that has no methods yet.
func New(config Config) *Runner {
	r := &Runner{
		config:   config,
		claimant: call.Claimant{Owner: rand.Text(), Node: config.Node},
		methods:  map[string]*method{},
		attempts: attempts{bySeq: map[int64]*Attempt{}},
		turns:    turns{places: map[plan.Lane]plan.Place{}},
		settled:  make(chan struct{}),
	}
	_, r.attempts.needLease = config.Store.(store.Shared)
	r.settle = sync.OnceFunc(func() { close(r.settled) })
	return r
}

// Register adds a method. It must come before the first commit.
func (r *Runner) Register(m Method) {
	r.registering.Lock()
	defer r.registering.Unlock()
	if r.methods[m.Name] == nil {
		r.turns.lanes = append(r.turns.lanes, plan.LanesOf(m.Name)...)
	}
	r.methods[m.Name] = &method{Method: m, metrics: r.config.Metrics.Of(m.Name)}
}

// Methods returns the methods that this process can run, and whether it slows each down.
func (r *Runner) Methods() (paced map[string]bool) {
	r.registering.Lock()
	defer r.registering.Unlock()
	paced = map[string]bool{}
	for name, m := range r.methods {
		paced[name] = m.pacing.Load()
	}
	return paced
}

// Succeeded counts the successful attempts whose end this process has stored.
func (r *Runner) Succeeded() int64 { return r.succeeded.Load() }

// Idle implements commit.Workers.
func (r *Runner) Idle() int { return r.config.Pool.IdleCount() }

// Offer implements commit.Workers.
func (r *Runner) Offer(batch *plan.Batch) {
	batch.Claimant = r.claimant
	switch {
	case r.stopping.Load():
		if r.attempts.count() == 0 { // No commit is under way, so none can add one.
			r.settle()
		}
	case r.attempts.mayStart():
		if batch.Workers = r.config.Pool.Idle(store.MaxCalls); len(batch.Workers) > 0 {
			r.openLanes(batch)
		}
	}
}

// Observe tells the attempts what a commit has found or changed, and starts those that it has claimed.
func (r *Runner) Observe(batch *plan.Batch, planned *plan.Plan) {
	for i, answer := range planned.Edited {
		if answer.EndsAttempt {
			r.count(answer.Call, answer.Call.Attempts)
		}
		r.follow(batch.Edits[i].Name, answer)
	}
	for i, c := range planned.Started {
		r.start(c, planned.Served[i])
	}
	if len(batch.Workers) > 0 {
		r.advanceTurns(planned)
	}
	if planned.More || len(planned.Started) == store.MaxCalls {
		r.config.Inbox.Poll() // There may be more of both work and workers.
	}
}

// StopClaiming lets no further attempt start.
func (r *Runner) StopClaiming() {
	r.stopping.Store(true)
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
