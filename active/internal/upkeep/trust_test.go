package upkeep

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

const year = 365 * 24 * time.Hour

// clockOf returns the clock of a process that starts on a store with events at these times.
func clockOf(storeNow func() call.Time, events ...call.Time) *TrustedClock {
	return &TrustedClock{StoreNow: storeNow, Logger: quiet, LastEventBy: func(_ context.Context, by call.Time) (last call.Time, _ error) {
		for _, event := range events {
			if event <= by {
				last = event
			}
		}
		return last, nil
	}}
}

func TestAClockThatJumpsAheadIsNotTrustedForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var offset time.Duration
		storeNow := func() call.Time { return call.At(time.Now().Add(offset)) }
		clock := clockOf(storeNow)
		for i, step := range []struct {
			wait, jump time.Duration
			trusted    bool
		}{
			{time.Hour, 0, true}, {0, time.Second, true}, {0, -time.Hour, true},
			{0, year, false}, {9 * time.Minute, 0, false},
			{0, year, false}, {9 * time.Minute, 0, false}, {time.Minute, 0, true},
		} {
			time.Sleep(step.wait)
			offset += step.jump
			if now, err := clock.Now(t.Context()); err != nil || (now == storeNow()) != step.trusted || (now == 0) == step.trusted {
				t.Errorf("step %d: the time is %d (%v), and the store's is %d", i, now, err, storeNow())
			}
		}
	})
}

func TestARestartDoesNotMakeAJumpTrusted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storeNow := func() call.Time { return call.At(time.Now()) }
		before := storeNow().Add(-year)
		clock := clockOf(storeNow, before, storeNow().Add(-time.Minute)) // The last event came after the jump.
		for _, want := range []call.Time{before.Add(10 * time.Minute), before.Add(15 * time.Minute), storeNow().Add(10 * time.Minute)} {
			if now, err := clock.Now(t.Context()); now != want || err != nil {
				t.Errorf("the time is off by %v (%v)", now.Sub(want), err)
			}
			time.Sleep(5 * time.Minute)
		}
	})
}
