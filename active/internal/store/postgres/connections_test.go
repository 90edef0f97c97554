package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

// distantStore has one call, and one reader at a time, whose round trip takes 40 ms.
func distantStore(t *testing.T) (s *Store, seq int64) {
	relay := testenv.NewRelay(t, testenv.Postgres(t)+"&pool_max_conns=1")
	d, s := drive(t, relay.URL, "owner")
	seq = d.Add(storetest.Call(storetest.Put, "k"))[0].Seq
	_, err := s.GetMany(t.Context(), []int64{seq}, 1)
	d.Check(err)
	relay.Delay(20 * time.Millisecond)
	return s, seq
}

func TestAReadThatWaitedLongForItsTurnIsStillAnswered(t *testing.T) {
	t.Parallel()
	s, seq := distantStore(t)
	var refused atomic.Int64
	var readers sync.WaitGroup
	for range 200 { // The last in line would wait for 8 seconds.
		readers.Go(func() {
			if _, err := s.GetMany(t.Context(), []int64{seq}, 1); errors.Is(err, store.ErrCrowded) {
				refused.Add(1)
			} else if err != nil {
				t.Errorf("a read that got its turn failed: %v", err)
			}
		})
	}
	readers.Wait()
	if refused.Load() == 0 {
		t.Error("no read was refused, however long the line")
	}
}

func TestAReaderThatGivesUpLeavesItsConnectionUsable(t *testing.T) {
	t.Parallel()
	s, seq := distantStore(t)
	for range 5 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, _ = s.GetMany(ctx, []int64{seq}, 1) // Either outcome is right.
		cancel()
		if _, err := s.GetMany(t.Context(), []int64{seq}, 1); err != nil {
			t.Fatal(err)
		}
	}
	if made := s.readers.Stat().NewConnsCount(); made > 1 {
		t.Errorf("the reads took %d connections", made)
	}
}

func TestAReadWaitsOnlyForItsOwnClass(t *testing.T) {
	t.Parallel()
	s, _ := distantStore(t)
	err := s.turns.Take(t.Context(), func() error { // This is the one read of class Caller that may run.
		stats, err := s.Stats(store.WithClass(t.Context(), store.Urgent))
		if stats.Tally.ByMethod()[storetest.Put].Total() != 1 {
			t.Errorf("the counts are %v", stats.Tally)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
