package storetest

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// expectStored compares every field of a call with the stored one's.
func (d *Driver) expectStored(want *call.Call) {
	d.Helper()
	got, wanted := *d.Stored(want), *want
	same := bytes.Equal(got.Encode(), wanted.Encode()) && bytes.Equal(got.Request, wanted.Request)
	got.Detail, got.Request, wanted.Detail, wanted.Request = call.Detail{}, nil, call.Detail{}, nil
	if !same || !reflect.DeepEqual(got, wanted) {
		d.Fatalf("stored\n%+v, want\n%+v", d.Stored(want), want)
	}
}

func roundTrip(d *Driver) {
	arrival := Call(Put, `k'"\{é},NULL`)
	arrival.Group, arrival.Trace, arrival.Request = "NULL", "trace", []byte{0, 0xff, '\\', 0}
	arrival.Person = "zoë"
	added := d.Add(arrival, Call(Get, ""))
	d.expectStored(added[0])
	d.expectStored(added[1])

	running := d.Expect(d.Claim(1), added[0])[0]
	d.expectStored(running)
	running = d.Edit(running, Note("half"))
	d.expectStored(running)
	done := d.Edit(running, Ending(call.End{
		Outcome: activev1.Outcome_OUTCOME_SUCCEEDED, Next: call.Succeeded, Result: &anypb.Any{TypeUrl: "t", Value: []byte{0}},
	}))

	d.restart()
	d.expectStored(done)
	found, err := d.Store.Get(d.Context(), call.Name{Method: Put, Key: arrival.Key})
	d.Check(err)
	d.Expect([]*call.Call{found}, done)
	if _, err := d.Store.Get(d.Context(), call.Name{Method: Get, Key: arrival.Key}); !errors.Is(err, call.ErrNotFound) {
		d.Errorf("Find under another method: %v", err)
	}
	existing, err := d.Store.GetMany(d.Context(), []int64{1, done.Seq}, 1<<20)
	d.Check(err)
	d.Expect(existing, done)
	if _, err := d.Store.Get(d.Context(), call.Name{Seq: 1}); !errors.Is(err, call.ErrNotFound) {
		d.Errorf("Get of nothing: %v", err)
	}
}

func directClaim(d *Driver) {
	waiting := d.Add(Call(Put, "waiting"))
	result := d.Commit(d.Batch(2, Call(Get, "waiting"), Call(Put, "lucky"), Call(Put, "late")))
	d.Expect(result.Started, waiting[0], result.Inserts[1])
	for i, want := range []call.State{call.Queued, call.Running, call.Queued} {
		if got := d.Stored(result.Inserts[i]).State; got != want {
			d.Errorf("arrival %d is in state %d, want %d", i, got, want)
		}
	}
	claims, err := d.Store.Claims(d.Context(), d.Owner)
	d.Check(err)
	if len(claims) != 2 || !slices.Contains(claims, store.Claim{Claim: call.Claim{Owner: d.Owner, Attempt: 1}, Seq: waiting[0].Seq, Revision: 2}) {
		d.Errorf("claims: %v", claims)
	}
}

func line(d *Driver) {
	calls := append(d.Add(Call(Put, "k"), Call(Get, "k")), d.Add(Call(Get, "k"), Call(Get, "k"))...)
	first := d.Expect(d.Claim(4), calls[0])[0]
	d.Edit(calls[2], Cancel)
	d.Expect(d.Claim(4))

	// The end of one call, the claim of the next and a further arrival share a commit.
	batch := d.Batch(4, Call(Get, "k"))
	batch.Edits = []plan.Edit{{Name: first.Name(), Transition: Ending(call.End{Next: call.Succeeded}), Known: first}}
	result := d.Commit(batch)
	d.End(d.Expect(result.Started, calls[1])[0], call.Rejected)
	d.Edit(calls[3], Cancel) // the head, unclaimed
	d.Expect(d.Claim(4), result.Inserts[0])
}

func retryKeepsPlace(d *Driver) {
	calls := d.Add(Call(Put, "k"), Call(Get, "k"))
	retrying := d.End(d.Claim(2)[0], call.Retrying)
	d.Expect(d.Claim(2))
	d.Edit(retrying, Retry)
	released := d.End(d.Expect(d.Claim(2), calls[0])[0], call.Queued)
	d.expectStored(released)
	if third := d.Expect(d.Claim(2), calls[0])[0]; third.Attempts != 3 || len(third.History) != 3 {
		d.Errorf("%d attempts with a history of %d, want 3", third.Attempts, len(third.History))
	}
}

func reopen(d *Driver) {
	calls := d.Add(Call(Put, "k"), Call(Get, "k"), Call(Get, "k"))
	failed := d.End(d.Claim(1)[0], call.Exhausted)
	d.Edit(failed, Retry)
	for _, next := range calls[1:] {
		d.End(d.Expect(d.Claim(3), next)[0], call.Succeeded)
	}
	again := d.Expect(d.Claim(3), failed)[0]
	if again.Attempts != 2 || again.Spent != 1 || again.Finished != 0 {
		d.Errorf("reopened as %+v", again)
	}
	failed = d.End(again, call.Exhausted)
	d.Edit(failed, Retry)
	d.Expect(d.Claim(3), failed) // at once, in an empty line
}

func staleEdit(d *Driver) {
	calls := d.Add(Call(Put, "k"), Call(Get, "k"))
	first := d.Claim(1)[0]
	d.End(first, call.Queued)
	second := d.Claim(1)[0]
	for _, old := range []*call.Call{calls[0], first} {
		second = second.WithProgress("late")
		d.Edit(old, Note("late"))
		d.expectStored(second)
	}

	// The copy is from before the call was promoted, which left its revision as it was.
	d.End(second, call.Succeeded)
	d.Edit(calls[1], Note("edited"))
	d.Expect(d.Claim(1), calls[1])

	gone := *first
	gone.Seq++
	if answer := d.Commit(&plan.Batch{Edits: []plan.Edit{{Name: gone.Name(), Transition: Cancel}}}).Edited[0]; !errors.Is(answer.Err, call.ErrNotFound) {
		d.Errorf("an edit of nothing: %v", answer.Err)
	}
}

func editFinished(d *Driver) {
	d.Add(Call(Put, "k"))
	finished := d.End(d.Claim(1)[0], call.Exhausted)
	d.Edit(finished, Note("afterwards"))
	d.expectStored(finished.WithProgress("afterwards"))
	d.expectStats([]*call.Call{finished})
}

func editsInOneBatch(d *Driver) {
	calls := d.Add(Call(Put, "k"), Call(Get, "k"), Call(Get, "k"))
	first := d.Claim(1)[0]
	batch := d.Batch(4)
	batch.Edits = []plan.Edit{
		{Name: first.Name(), Transition: Ending(call.End{Next: call.Exhausted}), Known: first},
		{Name: first.Name(), Transition: Retry},
		{Name: calls[1].Name(), Transition: Cancel},
	}
	result := d.Commit(batch)
	d.expectStored(result.Edited[1].Call)
	d.End(d.Expect(result.Started, calls[2])[0], call.Succeeded)
	d.Expect(d.Claim(4), first)
}

func amended(d *Driver) {
	c := d.Add(Call(Put, "k"))[0]
	for _, request := range []string{"while queued", "once finished"} {
		c = d.Edit(c, func(c *call.Call, _ call.Time) (*call.Call, error) {
			return c.Amended(&call.Call{Request: []byte(request)}, []byte("digest")), nil
		})
		d.expectStored(c)
		if c.State.Final() {
			d.Edit(c, Retry)
		}
		if c = d.Claim(1)[0]; string(c.Request) != request {
			d.Errorf("claimed the request %q, want %q", c.Request, request)
		}
		c = d.End(c, call.Rejected)
	}
}

func laneBytes(d *Driver) {
	big := Call(Get, "")
	big.Request = make([]byte, 100<<10)
	var waiting []*call.Call
	for range 5 {
		waiting = append(waiting, d.Add(big)...)
	}
	for _, test := range []struct{ bytes, want int }{{1, 1}, {250 << 10, 3}} {
		batch := d.Batch(8, Call(Get, ""))
		batch.ReadBytes = test.bytes
		result := d.Commit(batch)
		d.Expect(result.Started, waiting[:test.want]...) // The arrival does not get ahead of the rest.
		if waiting = waiting[test.want:]; !result.More {
			d.Error("the plan does not say that more calls are due")
		}
	}
}

// What can become of an arrival, besides an error.
var errStored, errRepeated = errors.New("stored"), errors.New("repeated")

func (d *Driver) expectArrived(result *plan.Plan, want ...error) {
	d.Helper()
	for i, answer := range result.Arrived {
		got := cmp.Or(answer.Err, errRepeated)
		if answer.Changed {
			got = errStored
		}
		if !errors.Is(got, want[i]) {
			d.Errorf("arrival %d: %v, want %v", i, got, want[i])
		}
	}
}

func once(d *Driver) {
	first := d.Commit(d.Batch(0, Call(Put, "k"), Call(Put, "k"), Call(Get, "k"), Call(Get, "k")))
	d.expectArrived(first, errStored, errRepeated, errStored, errStored)
	d.End(d.Claim(1)[0], call.Succeeded)
	later := d.Commit(d.Batch(0, Call(Put, "k"), Call(Put, "other")))
	d.expectArrived(later, errRepeated, errStored)
	d.Expect([]*call.Call{first.Arrived[1].Call, later.Arrived[0].Call}, first.Inserts[0], first.Inserts[0])
}

func limits(d *Driver) {
	d.Add(append(slices.Repeat([]*call.Call{Call(Get, "hot")}, plan.MaxLine-2), Call(Put, "hot"))...)
	d.expectArrived(d.Commit(d.Batch(0, Call(Get, "hot"), Call(Get, "hot"))), errStored, plan.ErrLineFull)
	d.restart()
	batch := d.Batch(0, Call(Put, "a"), Call(Put, "b"), Call(Put, "hot"))
	batch.QueueLimit = 2
	d.expectArrived(d.Commit(batch), errStored, plan.ErrQueueFull, errRepeated)
}

func turns(d *Driver) {
	var puts []*call.Call
	for i := range 4 {
		puts = append(puts, d.Add(Call(Put, strconv.Itoa(i)))...)
	}
	get := d.Add(Call(Get, ""))[0]
	d.Expect(d.Claim(3), puts[0], get, puts[1])

	unregistered := d.Batch(3)
	unregistered.Offers = func(call.Backend) *plan.Offer { return nil }
	d.Expect(d.Commit(unregistered).Started)
}

func suspects(d *Driver) {
	d.Add(Call(Put, "a"), Call(Put, "b"), Call(Get, "c"))
	for range 2 {
		for _, c := range d.Claim(3) {
			d.Edit(c, Ending(call.End{Outcome: activev1.Outcome_OUTCOME_LOST, Next: call.Retrying}))
		}
	}
	for range 3 {
		if claims := d.Claim(3); len(claims) != 1 || !claims[0].Suspect {
			d.Fatalf("claimed %d calls, want one suspect", len(claims))
		}
	}
}

func pause(d *Driver) {
	d.Pause(true)
	d.restart()
	added := d.Commit(d.Batch(1, Call(Put, "k"))).Inserts
	d.Expect(d.Claim(1))
	if !d.stats().Paused {
		d.Error("the stats do not show the pause")
	}
	d.Pause(false)
	d.Expect(d.Claim(1), added...)
}
