// Package upkeep runs the background jobs, and holds those that belong to no other part.
package upkeep

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// A job's Share makes it sleep for at most maxIntervals, or one slow pass would put off the next for long.
const maxIntervals = 4

// A Job does its work in short passes, one after another.
type Job struct {
	Name string // For the log and the metrics.
	// Pass reports whether it has left work for the next one, which then need not wait for the Interval.
	Pass     func(context.Context) (more bool, _ error)
	Interval time.Duration
	// Wake, if not nil, is called before each pass. Its channel ends the Interval that follows.
	Wake func() <-chan struct{}
	// Gap is the least time between two passes.
	Gap time.Duration
	// Share, if not nil, lets the job run for only one part of the time in so many.
	Share func(context.Context) int
	// DuringOutage keeps the job going while commits fail. Other jobs leave the link to the
	// committer then: on a slow one, their reads may be why commits fail.
	DuringOutage bool
}

// Whole returns the Pass of a job that leaves nothing for the next.
func Whole(pass func(context.Context) error) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) { return false, pass(ctx) }
}

// OneIn returns a Share that never changes.
func OneIn(parts int) func(context.Context) int {
	return func(context.Context) int { return parts }
}

// Runner runs jobs, and knows which of them keep failing.
type Runner struct {
	// Outage returns why the store is down, or nil.
	Outage func() error
	Logger *slog.Logger

	mu           sync.Mutex
	failingSince map[*Job]time.Time // It is zero for a job that works.
}

// Run runs each job on a goroutine of its own, and returns once ctx has ended and they have stopped.
func (r *Runner) Run(ctx context.Context, jobs []Job) {
	var running sync.WaitGroup
	for _, job := range jobs {
		r.note(&job, false)
		running.Go(func() { r.run(store.WithClass(ctx, store.Background), &job) })
	}
	running.Wait()
}

func (r *Runner) run(ctx context.Context, job *Job) {
	warn := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		var woken <-chan struct{}
		if job.Wake != nil {
			woken = job.Wake()
		}
		began := time.Now()
		var more bool
		var err error
		if job.DuringOutage || r.Outage() == nil {
			more, err = job.Pass(ctx)
		}
		// An outage or a shutdown explains the error, and is reported by itself.
		failed := err != nil && ctx.Err() == nil && r.Outage() == nil
		if r.note(job, failed); failed {
			warn.Do(func() { r.Logger.Warn("a background job failed, and is tried again", "job", job.Name, "error", err) })
		}

		took, sleep := time.Since(began), job.Gap
		if job.Share != nil {
			sleep = max(sleep, min(time.Duration(job.Share(ctx)-1)*took, maxIntervals*job.Interval))
		}
		if wake.Sleep(ctx, sleep) && (err != nil || !more) && sleep < job.Interval {
			select {
			case <-time.After(job.Interval - sleep):
			case <-woken:
			case <-ctx.Done():
			}
		}
	}
}

func (r *Runner) note(job *Job, failed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failingSince == nil {
		r.failingSince = map[*Job]time.Time{}
	}
	if !failed {
		r.failingSince[job] = time.Time{}
	} else if r.failingSince[job].IsZero() {
		r.failingSince[job] = time.Now()
	}
}

// Failing returns, by name, for how long every pass of each job has failed.
func (r *Runner) Failing() map[string]time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	failing := map[string]time.Duration{}
	for job, since := range r.failingSince {
		var long time.Duration
		if !since.IsZero() {
			long = time.Since(since)
		}
		failing[job.Name] = max(failing[job.Name], long)
	}
	return failing
}
