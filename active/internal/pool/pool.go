// Package pool runs tasks on a fixed number of workers, under one watchdog.
//
//   - The pool never shrinks. A worker whose task overruns a limit is replaced
//     under a number never used before, whether or not the task returns.
//   - Every task is reported exactly once. What it does after its worker was
//     replaced is ignored.
//   - A panic or runtime.Goexit ends the task and nothing else.
package pool

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Task is one piece of work and its limits.
type Task struct {
	Name             string
	Timeout          time.Duration
	HeartbeatTimeout time.Duration
	Run              func(context.Context, *Pulse) error
	// Done receives the report, after the task's worker has become idle or been
	// replaced. It must not block, since the watchdog may be the caller.
	Done func(Report)
}

// Ending is how a task came to its end.
type Ending int

const (
	Returned Ending = iota
	Panicked
	Stalled
	TimedOut
	Evicted
)

// Report is the end of a task.
type Report struct {
	Ending Ending
	Err    error  // what the task returned
	Stack  string // where it panicked, stalled or timed out
}

// Pool is a set of workers. Only one goroutine may call Idle and Start, so that a
// worker which Idle has named is still idle when Start is called for it.
type Pool struct {
	maxAbandoned int
	overrun      chan struct{}
	epoch        time.Time // heartbeats count from here, on the monotonic clock

	mu         sync.Mutex
	workers    map[int64]*worker // always the pool's size
	idle       []*worker         // a stack, so that the worker used last is used next
	lastNumber int64
	replaced   int64
	unreturned map[*worker]time.Time // replaced workers still in their task, and since when
}

// New returns a pool of idle workers. They work once Run is called.
func New(size, maxAbandoned int) *Pool {
	p := &Pool{
		maxAbandoned: maxAbandoned,
		overrun:      make(chan struct{}),
		epoch:        time.Now(),
		workers:      make(map[int64]*worker, size),
		unreturned:   map[*worker]time.Time{},
	}
	for range size {
		p.hire()
	}
	slices.Reverse(p.idle)
	return p
}

// Idle returns the numbers of at most limit idle workers.
func (p *Pool) Idle(limit int) []int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	numbers := make([]int64, min(limit, len(p.idle)))
	for i := range numbers {
		numbers[i] = p.idle[len(p.idle)-1-i].number
	}
	return numbers
}

// IdleCount returns how many workers are idle.
func (p *Pool) IdleCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.idle)
}

// Start gives a task to a worker that Idle named, and returns the function that
// cancels the task's context.
func (p *Pool) Start(number int64, task Task) context.CancelCauseFunc {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.workers[number]
	i := len(p.idle) - 1
	for p.idle[i] != w {
		i--
	}
	p.idle = slices.Delete(p.idle, i, i+1)

	j := &job{Task: task, pulse: Pulse{epoch: p.epoch}, started: time.Now()}
	j.ctx, j.cancel = context.WithCancelCause(w.labelled)
	j.pulse.Beat()
	w.job = j
	w.inbox <- j
	return j.cancel
}

// Evict gives up on every task that is running, and reports it as Evicted.
func (p *Pool) Evict() {
	for _, j := range p.replace(func(*job) Ending { return Evicted }) {
		j.cancel(context.Canceled)
		j.Done(Report{Ending: Evicted})
	}
}

// Overrun is closed once more tasks are abandoned than the pool tolerates.
func (p *Pool) Overrun() <-chan struct{} { return p.overrun }

// Status is the pool at one moment.
type Status struct {
	Workers   []Worker // by number
	Busy      int
	Replaced  int64
	Abandoned int
}

// Worker is a worker at one moment. All but Number are zero while it is idle.
type Worker struct {
	Number                    int64
	Task                      string
	Started, Heartbeat        time.Time
	Timeout, HeartbeatTimeout time.Duration
}

// Status describes the pool.
func (p *Pool) Status() Status {
	p.mu.Lock()
	status := Status{Busy: len(p.workers) - len(p.idle), Replaced: p.replaced, Abandoned: p.abandoned()}
	for _, w := range p.workers {
		view := Worker{Number: w.number}
		if j := w.job; j != nil {
			view.Task, view.Started, view.Heartbeat = j.Name, j.started, j.pulse.last()
			view.Timeout, view.HeartbeatTimeout = j.Timeout, j.HeartbeatTimeout
		}
		status.Workers = append(status.Workers, view)
	}
	p.mu.Unlock()
	slices.SortFunc(status.Workers, func(a, b Worker) int { return cmp.Compare(a.Number, b.Number) })
	return status
}

// hire adds an idle worker, whose goroutine the caller starts. The caller must hold p.mu.
func (p *Pool) hire() *worker {
	p.lastNumber++
	w := newWorker(p, p.lastNumber)
	p.workers[w.number] = w
	p.idle = append(p.idle, w)
	return w
}
