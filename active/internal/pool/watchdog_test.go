package pool

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheSilentWorkerIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := runPool(t, 3, 0), time.Now()
		constant := start(p, beatEvery(10*time.Millisecond))
		every6 := start(p, beatEvery(6*time.Second))
		interrupted := make(chan error, 1)
		every12 := start(p, func(ctx context.Context, pulse *Pulse) error {
			interrupted <- beatEvery(12*time.Second)(ctx, pulse)
			return nil
		})
		defer constant.cancel(nil)
		defer every6.cancel(nil)

		every12.ended(t, Stalled)
		wantWithinASecondOf(t, began, silenceLimit)
		if cause := <-interrupted; !errors.Is(cause, context.DeadlineExceeded) {
			t.Errorf("the task was interrupted with %v", cause)
		}
		wantWorkers(t, p, 1, 2, 4)

		time.Sleep(time.Minute)
		for _, task := range []started{constant, every6, every12} {
			task.wantNoReport(t)
		}
		if status := p.Status(); status.Replaced != 1 || status.Abandoned != 0 || status.Busy != 2 {
			t.Errorf("the status is %+v", status)
		}
		wantWorking(t, p)
	})
}

func TestStartIsTheFirstHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := runPool(t, 1, 0)
		time.Sleep(3 * silenceLimit) // idling is not silence
		began := time.Now()
		start(p, beatEvery(runLimit)).ended(t, Stalled)
		wantWithinASecondOf(t, began, silenceLimit)
	})
}

func TestHeartbeatsDoNotExtendTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := runPool(t, 1, 0), time.Now()
		task := startTask(p, Task{Timeout: time.Minute, HeartbeatTimeout: silenceLimit, Run: beatEvery(time.Second)})
		wantInStack(t, task.ended(t, TimedOut), "beatEvery")
		wantWithinASecondOf(t, began, time.Minute)
		wantWorkers(t, p, 2)
	})
}

func TestTaskThatIgnoresItsContextIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, release := runPool(t, 1, 1), make(chan struct{})
		task := start(p, ignoreContext(release))
		task.ended(t, Stalled)
		wantWorkers(t, p, 2)
		wantWorking(t, p)

		time.Sleep(time.Second - time.Millisecond)
		wantAbandoned(t, p, 0)
		time.Sleep(time.Millisecond)
		wantAbandoned(t, p, 1)
		close(release)
		wantAbandoned(t, p, 0)
	})
}

func TestWhatAReplacedWorkerDoesIsIgnored(t *testing.T) {
	for name, late := range map[string]func(){"return": func() {}, "panic": func() { panic("late") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := runPool(t, 1, 1)
				task := start(p, func(_ context.Context, pulse *Pulse) error {
					time.Sleep(silenceLimit + 5*time.Second)
					pulse.Beat()
					late()
					return nil
				})
				task.ended(t, Stalled)
				began, successor := time.Now(), start(p, beatEvery(runLimit))

				time.Sleep(6 * time.Second)
				task.wantNoReport(t)
				wantAbandoned(t, p, 0)
				if idle := p.Idle(5); len(idle) > 0 {
					t.Errorf("the pool has grown: %v are idle", idle)
				}
				successor.ended(t, Stalled)
				wantWithinASecondOf(t, began, silenceLimit) // the late heartbeat was not its own
				wantWorkers(t, p, 3)
			})
		})
	}
}

func TestOverrunComesOnePastTheLimit(t *testing.T) {
	for _, limit := range []int{0, 3} {
		synctest.Test(t, func(t *testing.T) {
			p, release := runPool(t, 1, limit), make(chan struct{})
			defer close(release)
			start(p, beatEvery(runLimit)).ended(t, Stalled) // it heeds its context, and does not count
			for abandoned := 1; abandoned <= limit+1; abandoned++ {
				start(p, ignoreContext(release)).ended(t, Stalled)
				time.Sleep(2 * time.Second)
				wantAbandoned(t, p, abandoned)
				overrun := false
				select {
				case <-p.Overrun():
					overrun = true
				default:
				}
				if overrun != (abandoned > limit) {
					t.Fatalf("with %d abandoned and a limit of %d, overrun is %v", abandoned, limit, overrun)
				}
			}
			wantWorking(t, p) // it still has to drain
		})
	}
}

func TestStackShowsTheLineOfThatTaskAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := runPool(t, 3, 0), runPool(t, 1, 0) // the other pool has a worker 1 too
		var leftLine, rightLine string
		left := start(p, func(ctx context.Context, _ *Pulse) error { return stuckLeft(ctx, &leftLine) })
		right := start(p, func(ctx context.Context, _ *Pulse) error { return stuckRight(ctx, &rightLine) })
		defer start(p, beatEvery(time.Second)).cancel(nil)
		defer start(other, beatEvery(time.Second)).cancel(nil)
		synctest.Wait()

		leftReport, rightReport := left.ended(t, Stalled), right.ended(t, Stalled)
		wantInStack(t, leftReport, "stuckLeft", leftLine)
		wantInStack(t, rightReport, "stuckRight", rightLine)
		if strings.Contains(leftReport.Stack, "stuckRight") || strings.Contains(rightReport.Stack, "stuckLeft") ||
			strings.Contains(leftReport.Stack+rightReport.Stack, "beatEvery") {
			t.Errorf("a stack shows another goroutine:\n%s\n%s", leftReport.Stack, rightReport.Stack)
		}
	})
}

func stuckLeft(ctx context.Context, line *string) error {
	go beatEvery(runLimit)(ctx, nil) //nolint:errcheck // it is only there to inherit the worker's label
	*line = nextLine()
	<-ctx.Done()
	return nil
}

func stuckRight(ctx context.Context, line *string) error {
	*line = nextLine()
	<-ctx.Done()
	return nil
}

func TestDeepStackKeepsItsTop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var line string
		var descend func(context.Context, int) error
		descend = func(ctx context.Context, depth int) error {
			if depth == 0 {
				return stuckRight(ctx, &line)
			}
			return descend(ctx, depth-1)
		}
		task := start(runPool(t, 1, 0), func(ctx context.Context, _ *Pulse) error { return descend(ctx, 500) })
		synctest.Wait()
		wantInStack(t, task.ended(t, Stalled), line)
	})
}

// nextLine names the line after its caller's, as a stack does.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d\n", path.Base(file), line+1)
}

func wantWithinASecondOf(t *testing.T, began time.Time, limit time.Duration) {
	t.Helper()
	if took := time.Since(began); took < limit || took > limit+time.Second {
		t.Errorf("the watchdog acted after %v, and the limit is %v", took, limit)
	}
}

func wantAbandoned(t *testing.T, p *Pool, want int) {
	t.Helper()
	synctest.Wait()
	if got := p.Status().Abandoned; got != want {
		t.Fatalf("%d tasks are abandoned, want %d", got, want)
	}
}
