package queue

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAChangeDoesNotWaitForEverBehindReadsThatHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &Queue{urgent: make(slots, 1)}
		q.urgent <- struct{}{}
		began := time.Now()
		if _, err := q.FindFirst(t.Context(), "method", "key"); err == nil || time.Since(began) != storeTimeout {
			t.Errorf("FindFirst returned %v after %v", err, time.Since(began))
		}
		began = time.Now()
		if _, err := q.getFirst(t.Context(), 1); err == nil || time.Since(began) != storeTimeout {
			t.Errorf("getFirst returned %v after %v", err, time.Since(began))
		}
	})
}
