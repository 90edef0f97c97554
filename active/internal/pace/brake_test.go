package pace

import (
	"testing"
	"time"
)

func TestAttemptsThatWereClaimedBeforeABrakeEngagedDelayNoLaterOne(t *testing.T) {
	var b brake
	now := time.Now()
	for range longRun {
		b.throttle(now)
	}
	for range 64 {
		b.start(now)
	}
	if room, _ := b.room(now); room != 0 {
		t.Errorf("%d more attempts may start at once", room)
	}
	if room, wait := b.room(now.Add(time.Second)); room != 1 {
		t.Errorf("a second later, %d attempts may start, and the next in %s", room, wait)
	}
}
