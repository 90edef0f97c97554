package postgres

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

func TestClaimsNeedALease(t *testing.T) {
	url := testenv.Postgres(t)
	a, storeA := drive(t, url, "a")
	b, storeB := drive(t, url, "b")
	a.Add(storetest.Call(storetest.Put, "1"), storetest.Call(storetest.Put, "2"))
	running := a.Claim(1)[0]
	if claims, err := storeB.Claims(t.Context(), "b"); err != nil || claims != nil {
		t.Errorf("b is shown %v (%v) while a has its lease", claims, err)
	}

	a.Check(storeA.Renew(t.Context(), "a", 0))
	a.Expect(a.Claim(1))
	claims, err := storeB.Claims(t.Context(), "b")
	b.Check(err)
	if len(claims) != 1 || claims[0].Seq != running.Seq {
		t.Errorf("b is shown %v once a has no lease", claims)
	}
	if owners, err := storeB.Owners(t.Context()); err != nil || owners != 1 {
		t.Errorf("%d owners (%v), want 1", owners, err)
	}
}

// Each replica adds to the same few lines in the commits that end and claim their heads.
func TestReplicasShareLinesWithoutGapOrOverlap(t *testing.T) {
	const replicas, rounds, objects = 3, 40, 4
	url := testenv.Postgres(t)
	var mu sync.Mutex
	var started, once int
	running, lastSeq := map[string]bool{}, map[string]int64{}
	step := func(d *storetest.Driver, held []*store.Call, arrivals ...*store.Call) []*store.Call {
		batch := d.Batch(objects, arrivals...)
		mu.Lock()
		for _, call := range held {
			running[call.Key] = false
			batch.Changes = append(batch.Changes, store.Change{Old: call, New: call.Ended(store.End{Next: store.Succeeded}, d.Store.Now())})
		}
		mu.Unlock()
		result, err := d.Store.Commit(t.Context(), batch)
		if err != nil {
			t.Error(err)
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		held = slices.DeleteFunc(slices.Concat(result.Claims, result.Inserts), func(c *store.Call) bool { return c.State != store.Running })
		for _, call := range held {
			if running[call.Key] || call.Seq < lastSeq[call.Key] {
				t.Errorf("a call on %s starts beside or before an earlier one", call.Key)
			}
			running[call.Key], lastSeq[call.Key] = true, call.Seq
			if started++; call.Once {
				once++
			}
		}
		return held
	}

	var working sync.WaitGroup
	for replica := range replicas {
		d, _ := drive(t, url, strconv.Itoa(replica))
		working.Go(func() {
			var held []*store.Call
			for round := range rounds {
				held = step(d, held, storetest.Call(storetest.Get, strconv.Itoa((round+replica)%objects)), storetest.Call(storetest.Put, strconv.Itoa(round)))
			}
			for held = step(d, held); len(held) > 0; {
				held = step(d, held)
			}
		})
	}
	working.Wait()
	if started != replicas*rounds+rounds || once != rounds {
		t.Errorf("%d calls started and %d of them are once calls, want %d and %d", started, once, replicas*rounds+rounds, rounds)
	}
}

func TestAFrozenReplicaBlocksNobodyForLong(t *testing.T) {
	url := testenv.Postgres(t)
	healthy, _ := drive(t, url, "healthy")
	relay := testenv.NewRelay(t, url)
	frozen, _ := drive(t, relay.URL, "frozen")
	holding := make(chan struct{})
	hold := sync.OnceFunc(func() { close(holding) })
	relay.Silence(func(sent []byte) bool {
		second := bytes.Contains(sent, []byte("INSERT INTO orderd_calls"))
		if second {
			hold()
		}
		return second
	})
	ctx, thaw := context.WithCancel(t.Context())
	var committing sync.WaitGroup
	defer committing.Wait()
	defer thaw()
	committing.Go(func() { _, _ = frozen.Store.Commit(ctx, frozen.Batch(0, storetest.Call(storetest.Put, "k"))) })

	<-holding
	if added := healthy.Add(storetest.Call(storetest.Put, "k")); len(added) != 1 {
		t.Error("the frozen replica's call was stored")
	}
}

func TestConnectionsThatTimedOutKeepNoNewOneWaiting(t *testing.T) {
	relay := testenv.NewRelay(t, testenv.Postgres(t))
	d, s := drive(t, relay.URL+"&pool_max_conns=1", "owner")
	cancelRequest := []byte{0, 0, 0, 16, 4, 210, 22, 46}
	for name, use := range map[string]func(context.Context) error{
		"renewal": func(ctx context.Context) error { return s.Renew(ctx, "owner", time.Hour) },
		"commit":  func(ctx context.Context) error { _, err := s.Commit(ctx, d.Batch(1)); return err },
		"read":    func(ctx context.Context) error { _, err := s.Stats(ctx); return err },
	} {
		d.Check(use(t.Context()))
		lost, giveUp := context.WithCancel(t.Context())
		relay.Silence(func([]byte) bool { giveUp(); return true })
		if use(lost) == nil {
			t.Fatalf("a %s got through a silent network", name)
		}
		relay.Silence(func(sent []byte) bool { return bytes.HasPrefix(sent, cancelRequest) })
		soon, cancel := context.WithTimeout(t.Context(), 10*time.Second) // pgx would take 15
		if err := use(soon); err != nil {
			t.Errorf("the next %s: %v", name, err)
		}
		cancel()
	}
}

func TestASweepEndsATransactionThatNoTimeoutCovers(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	s.lease = 0
	stuck, err := s.renewer.Begin(t.Context())
	d.Check(err)
	defer stuck.Rollback(t.Context()) //nolint:errcheck // it is ended by then
	_, err = stuck.Exec(t.Context(), limits(time.Hour)+`; SET LOCAL idle_in_transaction_session_timeout = 0;
		SELECT pg_advisory_xact_lock(`+pauseLock+`)`)
	d.Check(err)
	_, err = s.Sweep(t.Context(), 0, 1)
	d.Check(err)
	d.Add(storetest.Call(storetest.Put, "k"))
}

func TestHintsComeBackAfterTheListenerGoesSilent(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	relay := testenv.NewRelay(t, url)
	_, listener := drive(t, relay.URL, "listener")
	d, sender := drive(t, url, "sender")
	var silenced atomic.Bool
	relay.Silence(func(sent []byte) bool { // on the first notification
		return len(sent) > 0 && sent[0] == 'A' && silenced.CompareAndSwap(false, true)
	})

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var hinting sync.WaitGroup
	hinting.Go(func() { sender.Hints(ctx, func() { t.Error("a process got its own hint") }) })
	hinting.Go(func() { listener.Hints(ctx, stop) })
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
		d.Add(storetest.Call(storetest.Get, ""))
	}
	hinting.Wait()
	if !silenced.Load() || ctx.Err() != context.Canceled {
		t.Errorf("silenced: %v; the wait for a hint ended with %v", silenced.Load(), ctx.Err())
	}
}

func TestAReplicaWithAWrongClockTakesNoLiveWork(t *testing.T) {
	url := testenv.Postgres(t)
	right := storetest.Drive(t, nil, opener(t, url), "right")
	right.Add(storetest.Call(storetest.Put, "running"), storetest.Call(storetest.Put, "retrying"))
	call := right.Claim(2)[1]
	right.Try(call, call.Ended(store.End{Next: store.Retrying, Pause: 5 * time.Minute}, right.Store.Now()))
	right.Check(right.Store.(*Store).Renew(t.Context(), "right", 5*time.Minute))

	for _, skew := range []time.Duration{10 * time.Minute, -10 * time.Minute} {
		now := time.Now()
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(now.Add(skew))) // sets the bubble's clock
			wrong, s := drive(t, url, "wrong")
			wrong.Expect(wrong.Claim(2))
			if claims, err := s.Claims(t.Context(), "wrong"); err != nil || claims != nil {
				t.Errorf("it takes %v for orphans (%v)", claims, err)
			}
			if off := s.Now().Std().Sub(now).Abs(); off > 5*time.Minute {
				t.Errorf("its time is %v off", off)
			}
		})
	}
}
