package storetest

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// expectStored compares every field of a call with the stored one's.
func (d *Driver) expectStored(want *store.Call) {
	d.Helper()
	got, wanted := *d.Stored(want), *want
	same := bytes.Equal(got.Encode(), wanted.Encode()) && bytes.Equal(got.Request, wanted.Request)
	got.Detail, got.Request, wanted.Detail, wanted.Request = store.Detail{}, nil, store.Detail{}, nil
	if !same || !reflect.DeepEqual(got, wanted) {
		d.Fatalf("stored\n%+v, want\n%+v", d.Stored(want), want)
	}
}

func roundTrip(d *Driver) {
	arrival := Call(Put, `k'"\{é},NULL`)
	arrival.Group, arrival.Trace, arrival.Request = "NULL", "trace", []byte{0, 0xff, '\\', 0}
	added := d.Add(arrival, Call(Get, ""))
	d.expectStored(added[0])
	d.expectStored(added[1])

	running := d.Expect(d.Claim(1), added[0])[0]
	d.expectStored(running)
	running = d.change(running, running.WithProgress("half"))
	d.expectStored(running)
	done := d.change(running, running.Ended(store.End{
		Outcome: activev1.Outcome_OUTCOME_SUCCEEDED, Next: store.Succeeded, Result: &anypb.Any{TypeUrl: "t", Value: []byte{0}},
	}, d.Store.Now()))

	d.restart()
	d.expectStored(done)
	found, err := d.Store.Find(d.Context(), Put, arrival.Key)
	d.Check(err)
	d.Expect([]*store.Call{found}, done)
	if _, err := d.Store.Find(d.Context(), Get, arrival.Key); !errors.Is(err, store.ErrNotFound) {
		d.Errorf("Find under another method: %v", err)
	}
	existing, err := d.Store.GetAll(d.Context(), []int64{1, done.Seq})
	d.Check(err)
	d.Expect(existing, done)
	if _, err := d.Store.Get(d.Context(), 1); !errors.Is(err, store.ErrNotFound) {
		d.Errorf("Get of nothing: %v", err)
	}
}

func directClaim(d *Driver) {
	waiting := d.Add(Call(Put, "waiting"))
	result := d.Commit(d.Batch(2, Call(Get, "waiting"), Call(Put, "lucky"), Call(Put, "late")))
	d.Expect(result.Claims, waiting...)
	for i, want := range []store.State{store.Queued, store.Running, store.Queued} {
		if got := d.Stored(result.Inserts[i]).State; got != want {
			d.Errorf("arrival %d is in state %d, want %d", i, got, want)
		}
	}
	claims, err := d.Store.Claims(d.Context(), d.Owner)
	d.Check(err)
	if len(claims) != 2 || !slices.Contains(claims, store.Claim{Seq: waiting[0].Seq, Attempt: 1, Revision: 2}) {
		d.Errorf("claims: %v", claims)
	}
}

func line(d *Driver) {
	calls := append(d.Add(Call(Put, "k"), Call(Get, "k")), d.Add(Call(Get, "k"), Call(Get, "k"))...)
	first := d.Expect(d.Claim(4), calls[0])[0]
	d.change(calls[2], calls[2].Cancelled(d.Store.Now()))
	d.Expect(d.Claim(4))

	// The end of one call, the claim of the next and a further arrival share a commit.
	batch := d.Batch(4, Call(Get, "k"))
	batch.Changes = []store.Change{{Old: first, New: first.Ended(store.End{Next: store.Succeeded}, d.Store.Now())}}
	result := d.Commit(batch)
	d.End(d.Expect(result.Claims, calls[1])[0], store.Rejected)
	d.change(calls[3], calls[3].Cancelled(d.Store.Now())) // the head, unclaimed
	d.Expect(d.Claim(4), result.Inserts[0])
}

func retryKeepsPlace(d *Driver) {
	calls := d.Add(Call(Put, "k"), Call(Get, "k"))
	retrying := d.End(d.Claim(2)[0], store.Retrying)
	d.Expect(d.Claim(2))
	d.change(retrying, retrying.Retried(d.Store.Now()))
	released := d.End(d.Expect(d.Claim(2), calls[0])[0], store.Queued)
	d.expectStored(released)
	if third := d.Expect(d.Claim(2), calls[0])[0]; third.Attempts != 3 || len(third.History) != 3 {
		d.Errorf("%d attempts with a history of %d, want 3", third.Attempts, len(third.History))
	}
}

func reopen(d *Driver) {
	calls := d.Add(Call(Put, "k"), Call(Get, "k"), Call(Get, "k"))
	failed := d.End(d.Claim(1)[0], store.Exhausted)
	d.change(failed, failed.Retried(d.Store.Now()))
	for _, next := range calls[1:] {
		d.End(d.Expect(d.Claim(3), next)[0], store.Succeeded)
	}
	again := d.Expect(d.Claim(3), failed)[0]
	if again.Attempts != 2 || again.Spent != 1 || again.Finished != 0 {
		d.Errorf("reopened as %+v", again)
	}
	failed = d.End(again, store.Exhausted)
	d.change(failed, failed.Retried(d.Store.Now()))
	d.Expect(d.Claim(3), failed) // at once, in an empty line
}

func fence(d *Driver) {
	now := d.Store.Now()
	queued := d.Add(Call(Put, "k"), Call(Get, "k"))[0]
	first := d.Claim(1)[0]
	d.End(first, store.Queued)
	second := d.Claim(1)[0]
	for name, change := range map[string]store.Change{
		"a cancel from before the claim": {Old: queued, New: queued.Cancelled(now)},
		"progress of an old attempt":     {Old: first, New: first.WithProgress("late")},
		"the end of an old attempt":      {Old: first, New: first.Ended(store.End{Next: store.Succeeded}, now)},
	} {
		if d.Try(change.Old, change.New) {
			d.Errorf("%s was applied", name)
		}
	}
	d.expectStored(second)
	d.Expect(d.Claim(1))

	failed := d.End(second, store.Exhausted)
	if d.Try(second, failed) {
		d.Error("a repeated finish was applied")
	}
	d.change(failed, failed.Retried(now))
	if d.Try(failed, failed.Retried(now)) {
		d.Error("a repeated reopening was applied")
	}
}

func (d *Driver) expectVerdicts(result *store.Result, want ...store.VerdictKind) {
	d.Helper()
	for i, verdict := range result.Verdicts {
		if verdict.Kind != want[i] {
			d.Errorf("verdict %d is %d, want %d", i, verdict.Kind, want[i])
		}
	}
}

func once(d *Driver) {
	first := d.Commit(d.Batch(0, Call(Put, "k"), Call(Put, "k"), Call(Get, "k"), Call(Get, "k")))
	d.expectVerdicts(first, store.Stored, store.Repeated, store.Stored, store.Stored)
	d.End(d.Claim(1)[0], store.Succeeded)
	later := d.Commit(d.Batch(0, Call(Put, "k"), Call(Put, "other")))
	d.expectVerdicts(later, store.Repeated, store.Stored)
	d.Expect([]*store.Call{first.Verdicts[1].Call, later.Verdicts[0].Call}, first.Inserts[0], first.Inserts[0])
}

func limits(d *Driver) {
	d.Add(append(slices.Repeat([]*store.Call{Call(Get, "hot")}, store.MaxLine-2), Call(Put, "hot"))...)
	batch := d.Batch(0, Call(Get, "hot"), Call(Get, "hot"), Call(Put, "a"), Call(Put, "b"), Call(Put, "hot"))
	batch.Room[Put] = 1
	d.expectVerdicts(d.Commit(batch), store.Stored, store.LineFull, store.Stored, store.QueueFull, store.Repeated)
}

func turns(d *Driver) {
	var puts []*store.Call
	for i := range 4 {
		puts = append(puts, d.Add(Call(Put, strconv.Itoa(i)))...)
	}
	get := d.Add(Call(Get, ""))[0]
	d.Expect(d.Claim(3), puts[0], get, puts[1])

	unregistered := d.Batch(3)
	unregistered.Lanes = []store.Lane{{Method: Get}}
	d.Expect(d.Commit(unregistered).Claims)
}

func suspects(d *Driver) {
	d.Add(Call(Put, "a"), Call(Put, "b"), Call(Get, "c"))
	for range 2 {
		for _, call := range d.Claim(3) {
			d.change(call, call.Ended(store.End{Outcome: activev1.Outcome_OUTCOME_LOST, Next: store.Retrying}, d.Store.Now()))
		}
	}
	for range 3 {
		if claims := d.Claim(3); len(claims) != 1 || !claims[0].Suspect {
			d.Fatalf("claimed %d calls, want one suspect", len(claims))
		}
	}
}

func pause(d *Driver) {
	d.Check(d.Store.SetPaused(d.Context(), true))
	d.restart()
	added := d.Commit(d.Batch(1, Call(Put, "k"))).Inserts
	d.Expect(d.Claim(1))
	if !d.stats().Paused {
		d.Error("the stats do not show the pause")
	}
	d.Check(d.Store.SetPaused(d.Context(), false))
	d.Expect(d.Claim(1), added...)
}
