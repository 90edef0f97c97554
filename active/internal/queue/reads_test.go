package queue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/gate"
)

func TestAChangeDoesNotWaitForEverBehindReadsThatHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &Queue{urgent: make(gate.Gate, 1)}
		q.urgent <- struct{}{}
		began := time.Now()
		if _, err := q.FindFirst(t.Context(), "method", "key"); err == nil || time.Since(began) != gate.Patience {
			t.Errorf("FindFirst returned %v after %v", err, time.Since(began))
		}
		began = time.Now()
		if _, err := q.getFirst(t.Context(), 1); err == nil || time.Since(began) != gate.Patience {
			t.Errorf("getFirst returned %v after %v", err, time.Since(began))
		}
	})
}

func TestAReaderOfTheFeedDoesNotWaitForEverBehindReadsThatHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &Queue{feed: newFeed()}
		for range maxFeedReaders {
			q.feed.readers <- struct{}{}
		}
		began := time.Now()
		if _, err := q.EndOfFeed(t.Context()); err == nil || time.Since(began) != gate.Patience {
			t.Errorf("EndOfFeed returned %v after %v", err, time.Since(began))
		}
	})
}
