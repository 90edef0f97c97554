package pool

import (
	"context"
	"fmt"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"
	"time"
)

// Pulse is how a task shows that it is alive.
type Pulse struct {
	epoch time.Time
	beat  atomic.Int64
}

// Beat records a heartbeat.
func (p *Pulse) Beat() { p.beat.Store(int64(time.Since(p.epoch))) }

func (p *Pulse) last() time.Time { return p.epoch.Add(time.Duration(p.beat.Load())) }

// job is a task that has been given to a worker.
type job struct {
	Task
	ctx     context.Context
	cancel  context.CancelCauseFunc
	started time.Time
	pulse   Pulse
}

type worker struct {
	pool     *Pool
	number   int64
	label    string          // unique in the process, which may hold several pools
	labelled context.Context // carries label for the goroutine profile
	inbox    chan *job       // closed when the worker is replaced or the pool stops
	job      *job            // under pool.mu; whoever clears it reports the job
}

func newWorker(p *Pool, number int64) *worker {
	w := &worker{pool: p, number: number, label: fmt.Sprintf("%p/%d", p, number), inbox: make(chan *job, 1)}
	w.labelled = pprof.WithLabels(context.Background(), pprof.Labels(labelKey, w.label))
	return w
}

func (w *worker) work() {
	pprof.SetGoroutineLabels(w.labelled)
	for j := range w.inbox {
		w.perform(j)
	}
}

func (w *worker) perform(j *job) {
	report := Report{Ending: Panicked}
	defer func() {
		if report.Ending == Panicked {
			if value := recover(); value != nil {
				report.Stack = fmt.Sprintf("panic: %v\n\n%s", value, debug.Stack())
			} else {
				// A Goexit cannot be recovered from, so the worker continues on a new goroutine.
				report.Stack = fmt.Sprintf("runtime.Goexit\n\n%s", debug.Stack())
				go w.work()
			}
		}
		j.cancel(nil)
		if w.comeBack() {
			j.Done(report)
		}
	}()
	report = Report{Ending: Returned, Err: j.Run(j.ctx, &j.pulse)}
}

// comeBack makes the worker idle, unless it was replaced in the meantime.
func (w *worker) comeBack() bool {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.job == nil {
		delete(p.unreturned, w)
		return false
	}
	w.job = nil
	p.idle = append(p.idle, w)
	return true
}
