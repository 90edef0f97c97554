// Package storetest is the conformance suite that every store must pass.
package storetest

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/pace"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Place makes an empty store's place, and returns the function that opens it.
type Place func(*testing.T) func() (store.Store, error)

// Run tests a kind of store.
func Run(t *testing.T, place Place) {
	for name, test := range map[string]func(*Driver){
		"a call survives a reopening whole":                  roundTrip,
		"a free worker gets a call as it arrives":            directClaim,
		"only the head of a line is claimed":                 line,
		"a retry keeps its place":                            retryKeepsPlace,
		"a reopened call goes to the back":                   reopen,
		"an edit meets the call as it is stored":             staleEdit,
		"a finished call can be edited":                      editFinished,
		"edits of one call share a commit":                   editsInOneBatch,
		"a lane is read up to its bytes":                     laneBytes,
		"background reads stop at their bytes":               someBytes,
		"callers at the same time each get their own call":   concurrentGets,
		"due times in the future are found":                  dueAfter,
		"a once call is stored once":                         once,
		"limits refuse all but repeats":                      limits,
		"lanes take turns":                                   turns,
		"backends take turns, each under its own limit":      backendTurns,
		"of many busy backends, few calls are read":          manyBackends,
		"a lower priority gets a tenth of the starts":        priorities,
		"a call follows the route until its first attempt":   rerouted,
		"groups take turns, each in its own order":           groupTurns,
		"newcomers start in order of arrival":                commonQueue,
		"new groups starve nobody":                           newGroups,
		"a lap passes over only so many new groups":          lapPatience,
		"a retry waits for its alarm, in a lane of its own":  retryLane,
		"limits hold groups back, and nobody else":           heldGroups,
		"an allowance caps retries and groups":               allowances,
		"a method's running calls and rate are limited":      meters,
		"a group's unfinished calls are limited":             fullGroups,
		"limits are kept, and claims go by the stored ones":  storedLimits,
		"the largest backlogs are found":                     backlogs,
		"outlines pass over backends and groups":             outlines,
		"suspects are claimed one at a time":                 suspects,
		"a pause stops claims and is kept":                   pause,
		"a fact is remembered once":                          facts,
		"alarms follow a call's times":                       alarms,
		"an amended request is stored and claimed":           amended,
		"the feed keeps each commit's events in order":       feed,
		"a sweep leaves the feed a first entry":              sweepFeed,
		"an edit finds its call by key, or by number":        namedEdits,
		"edits read only so much, the small ones apart":      editBytes,
		"a group is forgotten with its limit":                forgottenGroup,
		"the retention waits for a delivery":                 undelivered,
		"a subscriber moves only from where it stands":       steps,
		"stats follow every change":                          stats,
		"a sweep takes only what has expired":                sweep,
		"every filter agrees with a plain search":            filters,
		"lists by person and backend agree with a plain one": personAndBackendFilters,
		"a person's list follows amendments and erasures":    changedPerson,
		"a period of finishing agrees with a plain search":   finishFilters,
		"a call that finished before the time in its number": finishedBeforeItsNumber,
		"only actions that change something are audited":     audited,
		"a sweep takes the oldest audit entries":             sweepAudit,
		"an erased call keeps no text, and no notes":         erasure,
		"a page stays under the message limit":               pageBytes,
		"a load is all or nothing, and only first":           load,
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

// Driver plays the committer's part for one process, and fails the test on any error.
type Driver struct {
	*testing.T
	Store store.Store
	Owner string
	// Limits are what the driver's batches go by.
	Limits limit.Set
	places map[plan.Lane]plan.Place
	place  Place
	open   func() (store.Store, error)
}

// Drive opens a store until the test ends, and takes a lease if it is shared.
func Drive(t *testing.T, place Place, open func() (store.Store, error), owner string) *Driver {
	d := &Driver{T: t, Owner: owner, places: map[plan.Lane]plan.Place{}, place: place, open: open}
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
func Call(method, key string) *call.Call {
	return &call.Call{Method: method, Backend: call.DefaultBackend, Key: key, Keyed: key != "", Once: method == Put, Request: []byte(key)}
}

// Batch returns a batch with room for anything, and with idle workers.
func (d *Driver) Batch(workers int, arrivals ...*call.Call) *plan.Batch {
	batch := &plan.Batch{
		Arrivals:   arrivals,
		QueueLimit: 1 << 40,
		ReadBytes:  1 << 30,
		Claimant:   call.Claimant{Owner: d.Owner, Node: "node"},
		Limits:     d.Limits,
	}
	for number := range workers {
		batch.Workers, batch.Offers = append(batch.Workers, int64(number+1)), d.offer
	}
	return batch
}

func (d *Driver) offer(at call.Backend) *plan.Offer {
	offer := &plan.Offer{Allowed: new(pace.Pacer).Allow(pace.Loads{}, time.Now()), Turns: plan.Turns{Places: map[plan.Kind]plan.Place{}}}
	if at.Method == Get { // Put is served first.
		offer.LastServed = 1
	}
	for lane, place := range d.places {
		if lane.Backend == at {
			offer.Places[lane.Kind] = place
		}
	}
	return offer
}

// Commit stores a batch.
func (d *Driver) Commit(batch *plan.Batch) *plan.Plan {
	d.Helper()
	result, err := d.Store.Commit(d.Context(), batch)
	d.Check(err)
	maps.Copy(d.places, result.Places)
	return result
}

// Add stores new calls, with no worker free.
func (d *Driver) Add(arrivals ...*call.Call) []*call.Call {
	d.Helper()
	return d.Commit(d.Batch(0, arrivals...)).Inserts
}

// Claim starts as many attempts as it can.
func (d *Driver) Claim(workers int) []*call.Call {
	d.Helper()
	return d.Commit(d.Batch(workers)).Started
}

// Edit makes a transition, and tells the store that c is probably current. Like
// the committer, it asks again if the store finds that it is not.
func (d *Driver) Edit(c *call.Call, transition call.Transition) *call.Call {
	d.Helper()
	edit := plan.Edit{Name: c.Name(), Transition: transition}
	if c.State == call.Running {
		edit.Known = c
	}
	answer := d.Edits(edit).Edited[0]
	if errors.Is(answer.Err, plan.ErrBusy) {
		answer = d.Edits(plan.Edit{Name: c.Name(), Transition: transition}).Edited[0]
	}
	d.Check(answer.Err)
	return answer.Call
}

// Edits commits a batch that has only edits.
func (d *Driver) Edits(edits ...plan.Edit) *plan.Plan {
	d.Helper()
	return d.Commit(&plan.Batch{Edits: edits, ReadBytes: 1 << 30})
}

// Adjust changes the settings, and has the driver's batches go by the new limits.
func (d *Driver) Adjust(adjustment plan.Adjustment) {
	d.Helper()
	settings, err := d.Store.Adjust(d.Context(), adjustment)
	d.Check(err)
	d.Limits = settings.Limits
}

// Pause stops or resumes claims.
func (d *Driver) Pause(paused bool) { d.Adjust(plan.Pause(paused, call.Action{})) }

// Cancel is the transition that cancels a call.
func Cancel(c *call.Call, now call.Time) (*call.Call, error) { return c.Cancelled("", now), nil }

// Retry is the transition that reopens a call, or ends its pause.
func Retry(c *call.Call, now call.Time) (*call.Call, error) { return c.Retried(now), nil }

// Note returns the transition that sets a call's progress.
func Note(progress string) call.Transition {
	return func(c *call.Call, _ call.Time) (*call.Call, error) { return c.WithProgress(progress), nil }
}

// Ending returns the transition that ends a call's running attempt.
func Ending(end call.End) call.Transition {
	return func(c *call.Call, now call.Time) (*call.Call, error) { return c.Ended(end, now), nil }
}

// End ends a call's running attempt. One that is to retry is due in an hour.
func (d *Driver) End(c *call.Call, next call.State) *call.Call {
	d.Helper()
	return d.Edit(c, Ending(call.End{Outcome: activev1.Outcome_OUTCOME_ERROR, Next: next, Pause: time.Hour}))
}

// Stored reads a call again.
func (d *Driver) Stored(c *call.Call) *call.Call {
	d.Helper()
	stored, err := d.Store.Get(d.Context(), call.Name{Seq: c.Seq})
	d.Check(err)
	return stored
}

// Expect fails the test unless got is these calls, in this order, and returns got.
func (d *Driver) Expect(got []*call.Call, want ...*call.Call) []*call.Call {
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
