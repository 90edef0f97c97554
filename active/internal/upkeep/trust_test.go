package upkeep

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/call"
)

const year = 365 * 24 * time.Hour

func TestAClockThatJumpsAheadIsNotTrustedForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var offset time.Duration
		storeNow := func() call.Time { return call.At(time.Now().Add(offset)) }
		clock := NewTrustedClock(storeNow, 0, quiet)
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
			if now, trusted := clock.Now(); trusted != step.trusted || now != storeNow() {
				t.Errorf("step %d: the time is off by %v, and trusted is %t", i, now.Sub(storeNow()), trusted)
			}
		}
	})
}

func TestTimeInWhichNoServerRanCountsOnlyAfterTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storeNow := func() call.Time { return call.At(time.Now()) }
		lastWrite := storeNow().Add(-year)
		clock := NewTrustedClock(storeNow, lastWrite, quiet)
		time.Sleep(9 * time.Minute)
		if now, _ := clock.Now(); now != lastWrite.Add(9*time.Minute+jumpSlack) {
			t.Errorf("after nine minutes, the time is %v past the last write", now.Sub(lastWrite))
		}
		time.Sleep(time.Minute)
		if now, trusted := clock.Now(); now != storeNow() || !trusted {
			t.Errorf("after ten minutes, the time is off by %v, and trusted is %t", now.Sub(storeNow()), trusted)
		}
	})
}
