package queue

import (
	"math"
	"testing"
	"time"
)

func TestBackoffStaysWithinAFifthOfItsCurve(t *testing.T) {
	usual := Backoff{Min: time.Second, Max: 15 * time.Minute}
	for _, test := range []struct {
		backoff  Backoff
		failures int32
		want     time.Duration
	}{
		{usual, 1, time.Second},
		{usual, 2, 2 * time.Second},
		{usual, 10, 512 * time.Second},
		{usual, 11, 15 * time.Minute},
		{usual, 35, 15 * time.Minute}, // where a shift would overflow
		{usual, 65, 15 * time.Minute},
		{usual, 2000, 15 * time.Minute}, // where a float does
		{usual, math.MaxInt32, 15 * time.Minute},
		{Backoff{Min: time.Second, Max: math.MaxInt64}, 500, math.MaxInt64 / 2},
	} {
		lowest, highest := math.Inf(1), math.Inf(-1)
		for range 1000 {
			share := float64(test.backoff.after(test.failures)) / float64(test.want)
			lowest, highest = min(lowest, share), max(highest, share)
		}
		if lowest < 0.799 || lowest > 0.85 || highest < 1.15 || highest > 1.201 {
			t.Errorf("after %d failures the pause is %.2f to %.2f times %v, want 0.8 to 1.2", test.failures, lowest, highest, test.want)
		}
	}
}
