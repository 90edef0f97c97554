package store

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestReadsThatHangHoldUpOnlyTheirOwnClassAndNotForEver(t *testing.T) {
	for hung := range Caller + 1 {
		synctest.Test(t, func(t *testing.T) {
			turns := NewTurns(3)
			for range turns[hung].size {
				go turns.Take(WithClass(t.Context(), hung), func() error { <-t.Context().Done(); return nil }) //nolint:errcheck // It cannot fail.
			}
			synctest.Wait()
			for class := range Caller + 1 {
				began := time.Now()
				err := turns.Take(WithClass(t.Context(), class), func() error { return nil })
				if waited := time.Since(began); errors.Is(err, ErrCrowded) != (class == hung) || (waited == MaxWait) != (class == hung) {
					t.Errorf("while class %d hangs, a read of class %d got %v after %v", hung, class, err, waited)
				}
			}
		})
	}
}

func TestQuickReadsGoOnWhileAnExclusionWaitsForASlowOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, began := NewTurns(1), time.Now()
		go turns.Take(WithClass(t.Context(), Listing), func() error { time.Sleep(time.Minute); return nil }) //nolint:errcheck // It cannot fail.
		synctest.Wait()
		excluded := make(chan time.Duration, 1)
		go turns.Exclude(t.Context(), func() error { excluded <- time.Since(began); return nil }) //nolint:errcheck // It cannot fail.
		synctest.Wait()
		if err := turns.Take(t.Context(), func() error { return nil }); err != nil || time.Since(began) > 0 {
			t.Errorf("a quick read got %v after %v", err, time.Since(began))
		}
		if after := <-excluded; after != time.Minute {
			t.Errorf("the exclusion began after %v, and the slow read took a minute", after)
		}
	})
}
