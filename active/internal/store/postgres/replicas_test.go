package postgres

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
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
	// step commits a batch, and returns the next: what was busy, and the ends of what started.
	step := func(d *storetest.Driver, batch *plan.Batch) *plan.Batch {
		next := d.Batch(objects)
		mu.Lock()
		for _, edit := range batch.Edits {
			running[edit.Known.Key] = false
		}
		mu.Unlock()
		result, err := d.Store.Commit(t.Context(), batch)
		if err != nil {
			t.Error(err)
			return next
		}
		mu.Lock()
		defer mu.Unlock()
		for i, answer := range result.Edited {
			if errors.Is(answer.Err, plan.ErrBusy) {
				next.Edits = append(next.Edits, batch.Edits[i])
			}
		}
		for i, answer := range result.Arrived {
			if errors.Is(answer.Err, plan.ErrBusy) {
				next.Arrivals = append(next.Arrivals, batch.Arrivals[i])
			}
		}
		for _, c := range result.Started {
			if running[c.Key] || c.Seq < lastSeq[c.Key] {
				t.Errorf("a call on %s starts beside or before an earlier one", c.Key)
			}
			running[c.Key], lastSeq[c.Key] = true, c.Seq
			if started++; c.Once {
				once++
			}
			next.Edits = append(next.Edits, plan.Edit{Name: c.Name(), Transition: storetest.Ending(call.End{Next: call.Succeeded}), Known: c})
		}
		return next
	}

	var working sync.WaitGroup
	for replica := range replicas {
		d, _ := drive(t, url, strconv.Itoa(replica))
		working.Go(func() {
			batch := d.Batch(objects)
			for round := range rounds {
				batch.Arrivals = append(batch.Arrivals, storetest.Call(storetest.Get, strconv.Itoa((round+replica)%objects)), storetest.Call(storetest.Put, strconv.Itoa(round)))
				batch = step(d, batch)
			}
			for len(batch.Edits)+len(batch.Arrivals) > 0 {
				batch = step(d, batch)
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
	result := healthy.Commit(healthy.Batch(0, storetest.Call(storetest.Put, "k"), storetest.Call(storetest.Put, "other")))
	if !errors.Is(result.Arrived[0].Err, plan.ErrBusy) || !result.Arrived[1].Changed {
		t.Fatalf("got %v, want only the frozen replica's object to be busy", result.Arrived)
	}
	for ticks := time.Tick(50 * time.Millisecond); errors.Is(result.Arrived[0].Err, plan.ErrBusy); <-ticks {
		result = healthy.Commit(healthy.Batch(0, storetest.Call(storetest.Put, "k")))
	}
	if !result.Arrived[0].Changed {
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

func TestARenewalEndsATransactionThatNoTimeoutCovers(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	s.lease = 0
	stuck, err := s.renewer.Begin(t.Context())
	d.Check(err)
	defer stuck.Rollback(t.Context()) //nolint:errcheck // it is ended by then
	_, err = stuck.Exec(t.Context(), limits(time.Hour)+`; SET LOCAL idle_in_transaction_session_timeout = 0;
		SELECT pg_advisory_xact_lock(`+pauseLock+`)`)
	d.Check(err)
	d.Check(s.Renew(t.Context(), d.Owner, time.Hour))
	d.Pause(true)
}

func TestALeaseFromBeforeTheClockSteppedBackLastsOneTerm(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "alive")
	d.Check(s.Renew(t.Context(), "dead", time.Microsecond))
	testenv.Exec(t, url, `UPDATE orderd_leases SET expires = expires + interval '1 hour'`)
	d.Check(s.Renew(t.Context(), "other", time.Hour))
	if owners, err := s.Owners(t.Context()); err != nil || owners != 2 {
		t.Errorf("%d owners (%v), want the two that are alive", owners, err)
	}
}

func TestARevisionThatAFailoverReusedIsNotTakenForTheKnownOne(t *testing.T) {
	url := testenv.Postgres(t)
	d, _ := drive(t, url, "owner")
	d.Add(storetest.Call(storetest.Put, "k"))
	running := d.Claim(1)[0]
	d.Edit(running, storetest.Cancel)
	if ended := d.End(running.WithProgress("lost in the failover"), call.Retrying); ended.State != call.Cancelled {
		t.Errorf("the call is in state %d, and its cancel is forgotten", ended.State)
	}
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
	c := right.Claim(2)[1]
	right.Edit(c, storetest.Ending(call.End{Next: call.Retrying, Pause: 5 * time.Minute}))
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
