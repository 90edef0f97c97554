package pool

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	silenceLimit = 10 * time.Second
	runLimit     = time.Hour
)

// runPool returns a pool that works until the test ends.
func runPool(t *testing.T, size, maxAbandoned int) *Pool {
	p := New(size, maxAbandoned)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		p.Run(t.Context())
	}()
	t.Cleanup(func() { <-stopped })
	return p
}

// started is a task that a worker was given.
type started struct {
	worker  int64
	cancel  context.CancelCauseFunc
	reports chan Report
}

func start(p *Pool, run func(context.Context, *Pulse) error) started {
	return startTask(p, Task{Name: "task", Timeout: runLimit, HeartbeatTimeout: silenceLimit, Run: run})
}

func startTask(p *Pool, task Task) started {
	// There is room for a second report, which would be a bug.
	s := started{worker: p.Idle(1)[0], reports: make(chan Report, 2)}
	task.Done = func(report Report) { s.reports <- report }
	s.cancel = p.Start(s.worker, task)
	return s
}

// ended waits for the task's report.
func (s started) ended(t *testing.T, want Ending) Report {
	t.Helper()
	select {
	case report := <-s.reports:
		if report.Ending != want {
			t.Fatalf("the report is %+v, want ending %d", report, want)
		}
		return report
	case <-time.After(2 * runLimit):
		t.Fatal("the task was never reported")
		return Report{}
	}
}

func (s started) wantNoReport(t *testing.T) {
	t.Helper()
	synctest.Wait()
	if len(s.reports) > 0 {
		t.Fatalf("worker %d reported %+v", s.worker, <-s.reports)
	}
}

func wantWorkers(t *testing.T, p *Pool, want ...int64) {
	t.Helper()
	var numbers []int64
	for _, w := range p.Status().Workers {
		numbers = append(numbers, w.Number)
	}
	if !slices.Equal(numbers, want) {
		t.Fatalf("the workers are %v, want %v", numbers, want)
	}
}

// wantWorking checks that an idle worker really takes a task.
func wantWorking(t *testing.T, p *Pool) {
	t.Helper()
	start(p, func(context.Context, *Pulse) error { return nil }).ended(t, Returned)
}

func wantInStack(t *testing.T, report Report, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(report.Stack, word) {
			t.Errorf("want %q in the stack:\n%s", word, report.Stack)
		}
	}
}

func beatEvery(interval time.Duration) func(context.Context, *Pulse) error {
	return func(ctx context.Context, pulse *Pulse) error {
		for {
			select {
			case <-time.After(interval):
				pulse.Beat()
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
}

// ignoreContext returns a task that stays until it is released.
func ignoreContext(release <-chan struct{}) func(context.Context, *Pulse) error {
	return func(context.Context, *Pulse) error {
		<-release
		return nil
	}
}

func TestCancelReachesTheTaskAndKeepsItsWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := runPool(t, 1, 0)
		task, cause := start(p, beatEvery(time.Second)), errors.New("enough")
		task.cancel(cause)
		if report := task.ended(t, Returned); !errors.Is(report.Err, cause) {
			t.Errorf("the task returned %v, want %v", report.Err, cause)
		}
		wantWorkers(t, p, 1)
		wantWorking(t, p)
	})
}

func TestPanicEndsTheTaskAndNothingElse(t *testing.T) {
	for want, die := range map[string]func(){
		"panic: boom":    func() { panic("boom") },
		"nil argument":   func() { panic(nil) },
		"runtime.Goexit": runtime.Goexit,
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := runPool(t, 2, 0)
				neighbour := start(p, beatEvery(time.Second))
				defer neighbour.cancel(nil)
				for range 3 {
					task := start(p, func(context.Context, *Pulse) error { die(); return nil })
					wantInStack(t, task.ended(t, Panicked), want, "TestPanicEndsTheTaskAndNothingElse")
					task.wantNoReport(t)
				}
				wantWorkers(t, p, 1, 2)
				wantWorking(t, p)
				neighbour.wantNoReport(t)
			})
		})
	}
}

func TestEvictGivesUpOnEveryTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, release := runPool(t, 3, 0), make(chan struct{})
		tasks := []started{start(p, beatEvery(time.Second)), start(p, ignoreContext(release))}
		synctest.Wait()
		p.Evict()
		close(release)
		for _, task := range tasks {
			task.ended(t, Evicted)
			task.wantNoReport(t)
		}
		wantWorkers(t, p, 3, 4, 5)
	})
}

func TestStatusShowsEachWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := runPool(t, 2, 0), time.Now()
		defer start(p, beatEvery(3*time.Second)).cancel(nil)
		time.Sleep(7 * time.Second)

		status := p.Status()
		busy, idle := status.Workers[0], status.Workers[1]
		if status.Busy != 1 || busy.Task != "task" || !busy.Started.Equal(began) || busy.Heartbeat.Sub(began) != 6*time.Second {
			t.Errorf("the status is %+v", status)
		}
		if idle != (Worker{Number: 2}) || !slices.Equal(p.Idle(5), []int64{2}) {
			t.Errorf("the idle worker is %+v, and Idle gives %v", idle, p.Idle(5))
		}
	})
}
