// Package storetest is the conformance suite that every store must pass.
package storetest

import (
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Place makes an empty store's place, and returns the function that opens it.
type Place func(*testing.T) func() (store.Store, error)

// Run tests a kind of store.
func Run(t *testing.T, place Place) {
	for name, test := range map[string]func(*Driver){
		"a call survives a reopening whole":        roundTrip,
		"a free worker gets a call as it arrives":  directClaim,
		"only the head of a line is claimed":       line,
		"a retry keeps its place":                  retryKeepsPlace,
		"a reopened call goes to the back":         reopen,
		"an old revision changes nothing":          fence,
		"a once call is stored once":               once,
		"limits refuse all but repeats":            limits,
		"lanes take turns":                         turns,
		"suspects are claimed one at a time":       suspects,
		"a pause stops claims and is kept":         pause,
		"stats follow every change":                stats,
		"a sweep takes only what has expired":      sweep,
		"every filter agrees with a plain search":  filters,
		"a page stays under the message limit":     pageBytes,
		"a load is all or nothing, and only first": load,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(Drive(t, place, place(t), "owner"))
		})
	}
}

// The methods of the suite's calls, which share objects.
const (
	Put = "/test.Box/Put" // once
	Get = "/test.Box/Get"
)

// Driver plays the queue's part for one process, and fails the test on any error.
type Driver struct {
	*testing.T
	Store store.Store
	Owner string
	place Place
	open  func() (store.Store, error)
}

// Drive opens a store until the test ends, and takes a lease if it is shared.
func Drive(t *testing.T, place Place, open func() (store.Store, error), owner string) *Driver {
	d := &Driver{T: t, Owner: owner, place: place, open: open}
	d.start()
	t.Cleanup(func() { d.Check(d.Store.Close()) })
	return d
}

func (d *Driver) start() {
	var err error
	d.Store, err = d.open()
	d.Check(err)
	if shared, ok := d.Store.(store.Shared); ok {
		d.Check(shared.Renew(d.Context(), d.Owner, time.Hour))
	}
}

func (d *Driver) restart() {
	d.Check(d.Store.Close())
	d.start()
}

// Check fails the test on an error.
func (d *Driver) Check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

// Call returns an arrival. Without a key it has no line.
func Call(method, key string) *store.Call {
	return &store.Call{Method: method, Key: key, Keyed: key != "", Once: method == Put, Request: []byte(key)}
}

// Batch returns a batch with room for anything, and with idle workers.
func (d *Driver) Batch(workers int, arrivals ...*store.Call) *store.Batch {
	batch := &store.Batch{
		Arrivals: arrivals,
		Room:     map[string]int64{Put: 1 << 40, Get: 1 << 40},
		Claimant: store.Claimant{Owner: d.Owner, Node: "node"},
		Lanes:    []store.Lane{{Method: Put}, {Method: Get}, {Method: Put, Suspect: true}, {Method: Get, Suspect: true}},
	}
	for number := range workers {
		batch.Workers = append(batch.Workers, int64(number+1))
	}
	return batch
}

// Commit stores a batch.
func (d *Driver) Commit(batch *store.Batch) *store.Result {
	d.Helper()
	result, err := d.Store.Commit(d.Context(), batch)
	d.Check(err)
	return result
}

// Add stores new calls, with no worker free.
func (d *Driver) Add(arrivals ...*store.Call) []*store.Call {
	d.Helper()
	return d.Commit(d.Batch(0, arrivals...)).Inserts
}

// Claim starts as many attempts as it can.
func (d *Driver) Claim(workers int) []*store.Call {
	d.Helper()
	return d.Commit(d.Batch(workers)).Claims
}

// Try stores a change, and reports whether it met its revision.
func (d *Driver) Try(old, next *store.Call) bool {
	d.Helper()
	return d.Commit(&store.Batch{Changes: []store.Change{{Old: old, New: next}}}).Applied[0]
}

func (d *Driver) change(old, next *store.Call) *store.Call {
	d.Helper()
	if !d.Try(old, next) {
		d.Fatalf("a change to revision %d of %s was not applied", old.Revision, old.Key)
	}
	return next
}

// End ends a call's running attempt. One that is to retry is due in an hour.
func (d *Driver) End(call *store.Call, next store.State) *store.Call {
	d.Helper()
	return d.change(call, call.Ended(store.End{Outcome: activev1.Outcome_OUTCOME_ERROR, Next: next, Pause: time.Hour}, d.Store.Now()))
}

// Stored reads a call again.
func (d *Driver) Stored(call *store.Call) *store.Call {
	d.Helper()
	stored, err := d.Store.Get(d.Context(), call.Seq)
	d.Check(err)
	return stored
}

// Expect fails the test unless got is these calls, in this order, and returns got.
func (d *Driver) Expect(got []*store.Call, want ...*store.Call) []*store.Call {
	d.Helper()
	if len(got) != len(want) {
		d.Fatalf("got %d calls, want %d", len(got), len(want))
	}
	for i := range got {
		if got[i].ID != want[i].ID {
			d.Fatalf("call %d is %s %q, want %s %q", i, got[i].Method, got[i].Key, want[i].Method, want[i].Key)
		}
	}
	return got
}
