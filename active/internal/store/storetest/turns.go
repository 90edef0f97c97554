package storetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/pace"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Of returns an arrival for each of the groups in a list such as "a a b".
func Of(groups string) (arrivals []*call.Call) {
	for group := range strings.FieldsSeq(groups) {
		c := Call(Put, rand.Text())
		c.Group = group
		arrivals = append(arrivals, c)
	}
	return arrivals
}

// ExpectGroups fails the test unless the calls are of these groups, in this order.
func (d *Driver) ExpectGroups(calls []*call.Call, want string) []*call.Call {
	d.Helper()
	var got []string
	for _, c := range calls {
		got = append(got, c.Group)
	}
	if !slices.Equal(got, strings.Fields(want)) {
		d.Fatalf("got calls of %q, want %q", got, want)
	}
	return calls
}

// Limit stores a limit.
func (d *Driver) Limit(l *activev1.Limit) {
	d.Helper()
	all, _ := limit.ParseMask([]string{"*"})
	d.Adjust(plan.LimitChange{To: l, Mask: all}.Apply)
}

func groupTurns(d *Driver) {
	big := d.Add(Of(strings.Repeat("big ", 20))...)
	d.Expect(d.Claim(5), big[:5]...)
	d.Add(Of("tiny a a a a")...)
	d.ExpectGroups(d.Claim(1), "a")
	d.Expect(d.Claim(1), big[5])
	d.ExpectGroups(d.Claim(1), "tiny")
	d.ExpectGroups(d.Claim(3), "a big a")
	d.ExpectGroups(d.Claim(1), "big")

	// The workers that a small group leaves go to the large one, and not to an arrival.
	result := d.Commit(d.Batch(6, Of("new")...))
	if d.ExpectGroups(result.Started, "a big big big"); !result.More {
		d.Error("the plan does not say that more calls are due")
	}
}

// ofBackends is Of, with each call at the backend that has its group's name.
func ofBackends(names string) []*call.Call {
	arrivals := Of(names)
	for _, c := range arrivals {
		c.Backend = c.Group
	}
	return arrivals
}

func backendTurns(d *Driver) {
	d.Limit(&activev1.Limit{Method: Put, Backend: "off", Paused: true})
	d.Limit(&activev1.Limit{Method: Put, Backend: "two", MaxRunning: 2})
	d.Limit(&activev1.Limit{Method: Put, Backend: "rated", MaxPerSecond: 1.0 / 3600})
	calls := d.Add(ofBackends("big big big big off two two two rated rated")...)
	slices.Reverse(calls)
	d.restart()
	d.expectStats(calls)
	running := d.ExpectGroups(d.Claim(20), "big rated two big two big big")
	d.ExpectGroups(d.Commit(d.Batch(9, ofBackends("off two rated new")...)).Started, "new")
	if done := d.Stored(d.End(running[2], call.Succeeded)); done.Backend != "two" {
		d.Errorf("a finished call was last at %q", done.Backend)
	}
	d.ExpectGroups(d.Claim(9), "two")
}

func manyBackends(d *Driver) {
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxRunning: 1})
	d.Add(append(ofBackends("1 2 3 4 5"), Of("a b c d")...)...)
	batch := d.Batch(9, Of("new")...)
	batch.Offers = func(at call.Backend) *plan.Offer {
		offer := d.offer(at)
		offer.LastServed = 1
		return offer
	}
	// Six backends have had a recent claim, so three calls are read for each. Those unread still go before an arrival.
	result := d.Commit(batch)
	if d.ExpectGroups(result.Started, "1 2 3 4 5 a b c"); !result.More {
		d.Error("the plan does not say that more calls are due")
	}
	d.ExpectGroups(d.Claim(9), "d new")
}

func priorities(d *Driver) {
	for _, priority := range []call.Priority{call.Low, call.Normal, call.High} {
		arrivals := Of(strings.Repeat(fmt.Sprint(priority, " "), 20))
		for _, c := range arrivals {
			c.Priority = priority
		}
		d.Add(arrivals...)
	}
	d.ExpectGroups(d.Claim(20), strings.Repeat("2 2 2 2 0 2 2 2 1 2 ", 2))
	d.ExpectGroups(d.Claim(10), "2 2 2 2 0 0 0 0 1 0")
}

func rerouted(d *Driver) {
	d.Add(Of("tried")...)
	d.Edit(d.End(d.Claim(1)[0], call.Retrying), Retry)
	waiting := d.Add(Of("moves stays")...)
	for _, test := range []struct {
		first call.RouteStep
		want  []int64
	}{
		{call.RouteStep{Backend: call.DefaultBackend}, nil},
		{call.RouteStep{Backend: call.DefaultBackend, Groups: map[string]string{"moves": "new", "tried": "new"}}, []int64{waiting[0].Seq}},
		{call.RouteStep{Backend: "new", Groups: map[string]string{"stays": call.DefaultBackend}}, []int64{waiting[0].Seq}},
	} {
		if got, err := d.Store.Search(d.Context(), store.Misrouted{Method: Put, First: test.first}); err != nil || !slices.Equal(got, test.want) {
			d.Errorf("misrouted by %v: %v (%v), want %v", test.first, got, err, test.want)
		}
	}
	claim := func() *plan.Plan {
		batch := d.Batch(9)
		batch.Routes = map[string]call.Route{Put: {{Name: "only", Backend: "new", Groups: map[string]string{"stays": call.DefaultBackend}}}}
		return d.Commit(batch)
	}
	if first := claim(); d.ExpectGroups(first.Started, "stays tried")[1].Backend != call.DefaultBackend || !first.More {
		d.Errorf("a call that had an attempt is at %q; more to start: %t", first.Started[1].Backend, first.More)
	}
	if moved := d.ExpectGroups(claim().Started, "moves")[0]; moved.Backend != "new" {
		d.Errorf("it starts at %q", moved.Backend)
	}

	// So does a call that starts in the commit that ends the one ahead of it.
	ahead := d.Commit(d.Batch(1, Call(Get, "k"))).Started[0]
	d.Add(Call(Put, "k"))
	batch := d.Batch(9)
	batch.Routes = map[string]call.Route{Put: {{Name: "only", Backend: call.DefaultBackend}}}
	batch.Edits = []plan.Edit{{Name: ahead.Name(), Transition: Ending(call.End{Next: call.Succeeded})}}
	if started := d.Commit(batch).Started; len(started) != 1 || len(started[0].Steps) != 1 {
		d.Errorf("got %+v, want one call with its step", started)
	}
}

func commonQueue(d *Driver) {
	addNewcomers := func(groups string) {
		arrivals := Of(groups)
		for _, c := range arrivals {
			c.Newcomer = true
		}
		d.Add(arrivals...)
	}
	d.Add(Of("big big big")...)
	addNewcomers("z y off x w")
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_Group{Group: "off"}, Paused: true})
	moved := store.Misrouted{Method: Put, First: call.RouteStep{Backend: call.DefaultBackend, Groups: map[string]string{"y": "new"}}}
	if got, err := d.Store.Search(d.Context(), moved); err != nil || len(got) != 1 {
		d.Errorf("misrouted: %v (%v), want one newcomer", got, err)
	}
	d.ExpectGroups(d.Claim(2), "z y")
	addNewcomers("late later")
	d.ExpectGroups(d.Claim(2), "x") // The paused one has moved to its own queue.
	d.ExpectGroups(d.Claim(9), "w late later big big big")
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_Group{Group: "off"}})
	d.ExpectGroups(d.Claim(9), "off")

	// Newcomers are not one group, and so leave no reserve by which another could end their turn.
	addNewcomers("p q r s")
	d.Add(Of("big")...)
	for _, want := range []string{"p q", "r s", "big"} {
		batch := d.Batch(2)
		batch.Idle = 64
		batch.Offers = func(at call.Backend) *plan.Offer {
			offer := d.offer(at)
			offer.InFlight.All = 8*batch.Idle - 10 // The backend's share is two more.
			return offer
		}
		d.ExpectGroups(d.Commit(batch).Started, want)
	}
}

func newGroups(d *Driver) {
	d.Add(Of("a a m z")...)
	var started []*call.Call
	for i := range 9 {
		d.Add(Of(fmt.Sprintf("n%02d n%02d", 2*i, 2*i+1))...)
		started = append(started, d.Claim(1)...)
	}
	d.ExpectGroups(started, "a m n00 n01 z a n02 n03 n04")
}

func lapPatience(d *Driver) {
	d.Add(Of("a z")...)
	d.ExpectGroups(d.Claim(1), "a")
	var newer []*call.Call
	for i := range plan.LapPatience + 1 {
		newer = append(newer, Of(fmt.Sprintf("n%03d", i))...)
	}
	d.Add(newer...)
	d.ExpectGroups(d.Claim(3), fmt.Sprintf("n%03d z n000", plan.LapPatience))
}

func retryLane(d *Driver) {
	d.Add(Of("a a a")...)
	failed := d.Claim(3)
	for _, c := range failed[:2] {
		d.Edit(c, Ending(call.End{Outcome: activev1.Outcome_OUTCOME_ERROR, Next: call.Retrying}))
	}
	resting := d.End(failed[2], call.Retrying)
	fresh := d.Add(Of("a a")...)
	d.Expect(d.Claim(9), fresh[0], failed[0], fresh[1], failed[1])
	if got, err := d.Store.Search(d.Context(), store.Alarms{Now: resting.Due, Limit: 9}); err != nil || !slices.Equal(got, []int64{resting.Seq}) {
		d.Errorf("the alarms are %v (%v), want that of the resting call", got, err)
	}
}

func heldGroups(d *Driver) {
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxRunning: 1})
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_Group{Group: "a"}, Paused: true})
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_Group{Group: "b"}, MaxRunning: 2})
	d.Add(Of("a a b b b c c")...)
	d.ExpectGroups(d.Claim(1), "b")
	running := d.ExpectGroups(d.Commit(d.Batch(9, Of("a b c d d")...)).Started, "c b d")
	d.Expect(d.Claim(9))
	d.End(running[0], call.Awaiting) // It holds no worker now.
	d.ExpectGroups(d.Claim(9), "c")
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_Group{Group: "a"}})
	d.ExpectGroups(d.Claim(9), "a")
}

func meters(d *Driver) {
	d.Limit(&activev1.Limit{Method: Put, MaxRunning: 3})
	d.Add(Of("a a b b")...)
	d.ExpectGroups(d.Commit(d.Batch(9, append(Of("c"), Call(Get, ""))...)).Started[:3], "a b a")
	d.Expect(d.Claim(9))

	d.Limit(&activev1.Limit{Method: Put, MaxPerSecond: 1.0 / 3600})
	d.ExpectGroups(d.Claim(9), "b")
	d.restart()
	if result := d.Commit(d.Batch(9)); len(result.Started) > 0 || result.Again < 59*time.Minute || result.Again > time.Hour {
		d.Errorf("%d calls start, and the next may in %v; want none for an hour", len(result.Started), result.Again)
	}
	d.Limit(&activev1.Limit{Method: Put, MaxPerSecond: 1})
	d.ExpectGroups(d.Claim(9), "c")
}

func fullGroups(d *Driver) {
	d.Add(Of("a a a")...)
	started := d.Claim(3)
	d.End(started[0], call.Retrying)
	d.End(started[1], call.Awaiting)
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxUnfinished: 4})
	d.Limit(&activev1.Limit{Method: Put, Scope: &activev1.Limit_Group{Group: "b"}, MaxUnfinished: 1})
	d.expectArrived(d.Commit(d.Batch(0, Of("a a b b c")...)), errStored, plan.ErrQueueFull, errStored, plan.ErrQueueFull, errStored)
	d.End(started[2], call.Succeeded)
	d.expectArrived(d.Commit(d.Batch(0, Of("a a b")...)), errStored, plan.ErrQueueFull, plan.ErrQueueFull)
	d.Limit(&activev1.Limit{Method: Put, MaxUnfinished: 7})
	d.expectArrived(d.Commit(d.Batch(0, Of("d e")...)), errStored, plan.ErrQueueFull)
}

func allowances(d *Driver) {
	d.Add(Of("a a b b")...)
	for _, c := range d.Claim(4) {
		d.Edit(d.End(c, call.Retrying), Retry)
	}
	d.Add(Of("c c d d")...)
	batch := d.Batch(9)
	batch.Offers = func(at call.Backend) *plan.Offer {
		offer := d.offer(at)
		offer.Allowed.Loads = pace.Loads{Load: pace.Load{All: 9, Retries: 1}, Groups: map[string]pace.Load{"a": {}, "c": {All: 1}}}
		return offer
	}
	d.ExpectGroups(d.Commit(batch).Started, "c b d d")
}

func storedLimits(d *Driver) {
	d.Add(Of("a")...)
	d.Limit(&activev1.Limit{Method: Get, Paused: true})
	d.restart()
	d.expectSettings(plan.Settings{Limits: d.Limits})
	stale := d.Batch(9, Of("b")...)
	stale.Limits = limit.Set{}
	d.Expect(d.Commit(stale).Started)
	if _, err := d.Store.Adjust(d.Context(), plan.LimitChange{To: &activev1.Limit{Method: Get}}.Apply); !errors.Is(err, plan.ErrEndsPause) {
		d.Errorf("a change that the planner refuses: %v", err)
	}
	d.expectSettings(plan.Settings{Limits: d.Limits})
	d.ExpectGroups(d.Claim(9), "a b")
}

func backlogs(d *Driver) {
	d.Add(Of("resting resting resting")...)
	for _, c := range d.Claim(3) {
		d.End(c, call.Retrying)
	}
	d.Add(Of("a b b b c c")...)
	want := []store.Backlog{{Group: "b", Calls: 3}, {Group: "c", Calls: 2}}
	if got, err := d.Store.Backlogs(d.Context(), Put, 2); err != nil || !slices.Equal(got, want) {
		d.Errorf("the backlogs are %v (%v), want %v", got, err, want)
	}
}

func outlines(d *Driver) {
	d.Add(Of("retried")...)
	retried := d.End(d.Claim(1)[0], call.Retrying)
	arrivals := Of("a b a c b")
	arrivals[0].Newcomer = true
	d.Add(arrivals...)
	read := func(which store.Oldest, want string) (calls []*call.Call) {
		d.Helper()
		which.Method, which.Limit = Put, 3
		d.Check(d.Store.Outlines(d.Context(), which, func(c *call.Call) { calls = append(calls, c) }))
		return d.ExpectGroups(calls, want)
	}
	read(store.Oldest{State: call.Queued}, "a b a")
	read(store.Oldest{State: call.Queued, NotOf: []string{"a"}, NotAt: []string{"other"}}, "b c b")
	read(store.Oldest{State: call.Queued, NotAt: []string{call.DefaultBackend}}, "")
	read(store.Oldest{State: call.Retrying, MinSpent: 2}, "")
	got := read(store.Oldest{State: call.Retrying, MinSpent: 1}, "retried")[0]
	if got.Key != retried.Key || got.Due != retried.Due || len(got.History) != 1 || got.Request != nil {
		d.Errorf("the outline of %+v is %+v", retried, got)
	}
}
