package store

import (
	"context"
	"testing"
	"time"
)

// The link takes a fixed time for each byte, and a commit that needs too long fails.
func TestTheBudgetSettlesOnWhatTheLinkCarries(t *testing.T) {
	var b Budget
	for _, bytesPerSecond := range []int{10 << 10, 100 << 20, 1 << 10, 500 << 10} {
		failures := 0
		var took time.Duration
		for range 50 {
			var err error
			if took = time.Duration(b.Bytes()) * time.Second / time.Duration(bytesPerSecond); took > Timeout {
				took, err, failures = Timeout, context.DeadlineExceeded, failures+1
			}
			b.Adapt(took, true, err)
		}
		if failures > 4 || took > slowTransfer || (took < quickTransfer && b.Bytes() < MaxBytes) {
			t.Errorf("at %d bytes a second: %d failures, and in the end %d bytes in %v", bytesPerSecond, failures, b.Bytes(), took)
		}
	}
}
