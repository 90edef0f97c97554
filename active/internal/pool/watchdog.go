package pool

import (
	"context"
	"sync"
	"time"
)

const (
	inspectEvery = 100 * time.Millisecond
	// abandonAfter is how long the task of a replaced worker may take to return before it counts as abandoned.
	abandonAfter = time.Second
)

// Run starts the workers and watches them until ctx ends. By then the caller
// must have stopped calling Start.
func (p *Pool) Run(ctx context.Context) {
	p.eachWorker(func(w *worker) { go w.work() })
	defer p.eachWorker(func(w *worker) { close(w.inbox) })

	declareOverrun := sync.OnceFunc(func() { close(p.overrun) })
	ticker := time.NewTicker(inspectEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			p.inspect()
			if p.tooManyAbandoned() {
				declareOverrun()
			}
		}
	}
}

// inspect replaces the workers whose tasks have overrun a limit.
func (p *Pool) inspect() {
	now := time.Now()
	overdue := p.replace(func(j *job) Ending {
		switch {
		case now.Sub(j.pulse.last()) >= j.HeartbeatTimeout:
			return Stalled
		case now.Sub(j.started) >= j.Timeout:
			return TimedOut
		default:
			return Returned
		}
	})
	if len(overdue) == 0 {
		return
	}
	// Take the stacks before cancelling, or they would no longer show where the tasks were stuck.
	stacks := workerStacks()
	for _, j := range overdue {
		j.cancel(context.DeadlineExceeded)
		j.Done(Report{Ending: j.ending, Stack: stacks[j.label]})
	}
}

// dismissal is a job that was taken from its worker.
type dismissal struct {
	*job
	ending Ending
	label  string
}

// replace asks judge about each running job, and replaces the job's worker unless the answer is Returned.
func (p *Pool) replace(judge func(*job) Ending) []dismissal {
	p.mu.Lock()
	defer p.mu.Unlock()
	var dismissed []dismissal
	for _, w := range p.workers {
		if w.job == nil {
			continue
		}
		ending := judge(w.job)
		if ending == Returned {
			continue
		}
		dismissed = append(dismissed, dismissal{w.job, ending, w.label})
		w.job = nil
		close(w.inbox)
		delete(p.workers, w.number)
		p.unreturned[w] = time.Now()
		p.replaced++
		go p.hire().work()
	}
	return dismissed
}

func (p *Pool) tooManyAbandoned() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.abandoned() > p.maxAbandoned
}

// abandoned counts the tasks still running abandonAfter after their replacement. The caller must hold p.mu.
func (p *Pool) abandoned() (count int) {
	for _, since := range p.unreturned {
		if time.Since(since) >= abandonAfter {
			count++
		}
	}
	return count
}

func (p *Pool) eachWorker(do func(*worker)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		do(w)
	}
}
