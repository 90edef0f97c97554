package commit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/store"
)

func TestGatheringStopsWhenNothingMoreArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for ready, want := range map[int]int{0: 0, 7: 7, 2 * store.MaxCalls: store.MaxCalls} {
			in := NewInbox()
			g := gatherer{yield: func() {
				if in.waiting() < ready {
					in.Add(&Request{})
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
		in := NewInbox()
		g := gatherer{yield: func() {
			time.Sleep(handlersTurn)
			in.Add(&Request{})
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
