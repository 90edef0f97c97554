package queue

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestGatheringStopsWhenNothingMoreArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for ready, want := range map[int]int{0: 0, 7: 7, 2 * maxBatch: maxBatch} {
			in := &inbox{wake: make(signal, 1)}
			g := gatherer{yield: func() {
				if in.waiting() < ready {
					in.add(&request{})
				}
			}}
			g.gather(in)
			if got := in.waiting(); got != want {
				t.Errorf("gathered %d of %d, want %d", got, ready, want)
			}
		}
	})
}

func TestBusyHandlersCostTheCommitterLittleOfItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const (
			handlersTurn = 80 * time.Millisecond
			commitTime   = time.Millisecond
			commits      = 10_000
		)
		in := &inbox{wake: make(signal, 1)}
		g := gatherer{yield: func() {
			time.Sleep(handlersTurn)
			in.add(&request{})
		}}
		began := time.Now()
		for range commits {
			g.gather(in)
			in.work = work{}
			time.Sleep(commitTime)
		}
		committing := commits * commitTime
		if yielding := time.Since(began) - committing; yielding <= handlersTurn || yielding > committing/10 {
			t.Errorf("yielded for %v in %v of commits, want more than once and under a tenth", yielding, committing)
		}
	})
}
