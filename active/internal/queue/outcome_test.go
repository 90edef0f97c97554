package queue

import (
	"math"
	"testing"
	"time"
)

// wantSpread checks that pauses fill the range from low to high times want, and never leave it.
func wantSpread(t *testing.T, pause func() time.Duration, want time.Duration, low, high float64) {
	t.Helper()
	lowest, highest := math.Inf(1), math.Inf(-1)
	for range 1000 {
		share := float64(pause()) / float64(want)
		lowest, highest = min(lowest, share), max(highest, share)
	}
	if lowest < low-0.001 || lowest > low+0.05 || highest < high-0.05 || highest > high+0.001 {
		t.Errorf("the pause is %.2f to %.2f times %v, want %v to %v", lowest, highest, want, low, high)
	}
}

func TestBackoffStaysWithinAFifthOfItsCurveAndUnderItsLimit(t *testing.T) {
	usual := Backoff{Min: time.Second, Max: 15 * time.Minute}
	for failures, want := range map[int32]time.Duration{1: time.Second, 2: 2 * time.Second, 10: 512 * time.Second} {
		wantSpread(t, func() time.Duration { return usual.after(failures) }, want, 0.8, 1.2)
	}
	// A shift would overflow at 35, and a float does at 2,000.
	for _, failures := range []int32{11, 35, 65, 2000, math.MaxInt32} {
		wantSpread(t, func() time.Duration { return usual.after(failures) }, usual.Max, 0.8, 1)
	}
	unlimited := Backoff{Min: time.Second, Max: math.MaxInt64}
	wantSpread(t, func() time.Duration { return unlimited.after(500) }, math.MaxInt64/2, 0.8, 1.2)
}

func TestAPauseThatWasAskedForIsSpreadUpwardsAndUnderTheLimit(t *testing.T) {
	backoff := Backoff{Min: time.Second, Max: 110 * time.Second}
	wantSpread(t, func() time.Duration { return backoff.asked(time.Minute) }, time.Minute, 1, 1.2)
	wantSpread(t, func() time.Duration { return backoff.asked(100 * time.Second) }, 100*time.Second, 1, 1.1)
	wantSpread(t, func() time.Duration { return backoff.asked(math.MaxInt64) }, backoff.Max, 1, 1)
}
