//go:build integration

package pool

import (
	"context"
	"sync/atomic"
	"testing"
	"time"
)

// This one runs in real time, since a fake clock stands still while a goroutine spins.
func TestSpinningTaskIsReplaced(t *testing.T) {
	p := runPool(t, 1, 1)
	var stop atomic.Bool
	defer stop.Store(true)
	task := startTask(p, Task{Timeout: runLimit, HeartbeatTimeout: 500 * time.Millisecond, Run: func(context.Context, *Pulse) error {
		spin(&stop)
		return nil
	}})
	wantInStack(t, task.ended(t, Stalled), "pool.spin")
	wantWorkers(t, p, 2)
	wantWorking(t, p)
}

func spin(stop *atomic.Bool) {
	for !stop.Load() { //nolint:revive // spinning is the point
	}
}
