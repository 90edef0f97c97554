package storetest

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func (d *Driver) stats() store.Stats {
	d.Helper()
	stats, err := d.Store.Stats(d.Context())
	d.Check(err)
	return stats
}

// all pages through a list.
func (d *Driver) all(filter store.Filter) (calls []*call.Call) {
	d.Helper()
	for {
		page, err := d.Store.List(d.Context(), filter)
		d.Check(err)
		if len(page.Calls) > filter.Limit {
			d.Fatalf("a page of %d, and the limit is %d", len(page.Calls), filter.Limit)
		}
		if calls = append(calls, page.Calls...); !page.More {
			return calls
		}
		filter.Before = calls[len(calls)-1].Seq
	}
}

// fill stores calls of both methods and three groups in every state, and returns them newest first.
func (d *Driver) fill() (calls []*call.Call) {
	states := []call.State{call.Running, call.Retrying, call.Succeeded, call.Rejected, call.Exhausted, call.Cancelled, call.Queued}
	for i := range 42 {
		arrival := Call([]string{Put, Get}[i%2], strconv.Itoa(i))
		arrival.Group = []string{"", "a", "b"}[i%3]
		arrival.Person = []string{"", "p", "q", "p", ""}[i%5]
		c := d.Edit(d.Add(arrival)[0], func(c *call.Call, now call.Time) (*call.Call, error) {
			return c.Started(call.Claimant{Owner: d.Owner}, 1, now), nil
		})
		if state := states[i%len(states)]; state != call.Running {
			c = d.End(c, state)
		}
		if calls = append(calls, c); i == 25 { // so that housekeeping has seen some and not others
			d.Check(d.Store.Maintain(d.Context()))
		}
	}
	scheduled := Call(Put, "scheduled")
	scheduled.Start = d.Store.Now().Add(time.Hour)
	calls[14] = d.End(calls[14], call.Awaiting)
	calls = append(calls, d.Add(scheduled, Call(Get, "0"))...)
	slices.Reverse(calls)
	return calls
}

// expectStats takes the calls newest first.
func (d *Driver) expectStats(calls []*call.Call) {
	d.Helper()
	tally, oldest := call.Tally{}, map[call.Backend]call.Time{}
	for _, c := range calls {
		one := call.Tally{}
		one.Add(c.At(), c.State, 1)
		tally.Merge(one)
		switch c.State {
		case call.Running:
			oldest[c.At().Whole()] = c.WaitingSince()
		case call.Queued, call.Retrying:
			oldest[c.At()] = c.WaitingSince()
		}
	}
	if got := d.stats(); !maps.Equal(got.Tally, tally) || !maps.Equal(got.Oldest, oldest) {
		d.Errorf("stats are %v, want %v and %v", got, tally, oldest)
	}
}

func stats(d *Driver) {
	calls := d.fill()
	d.expectStats(calls)
	d.Check(d.Store.Maintain(d.Context()))
	d.restart()
	d.expectStats(calls)
}

func sweep(d *Driver) {
	calls := d.fill()
	expiring := func(c *call.Call) bool { return c.State.Final() && !c.Once }
	kept := slices.DeleteFunc(slices.Clone(calls), expiring)
	now := d.Store.Now()
	for _, pass := range []struct {
		before      call.Time
		limit, left int
	}{{now.Add(-time.Hour), 100, len(calls)}, {now.Add(time.Hour), 5, len(calls) - 5}, {now.Add(time.Hour), 100, len(kept)}} {
		more, err := d.Store.Sweep(d.Context(), store.Cutoffs{Calls: pass.before}, pass.limit)
		d.Check(err)
		if left, err := d.Store.Count(d.Context()); err != nil || left != pass.left || more != (pass.limit == 5) {
			d.Errorf("left %d (%v) with more: %v, want %d", left, err, more, pass.left)
		}
	}
	d.Expect(d.all(store.Filter{Limit: 100}), kept...)
	d.Expect(d.all(store.Filter{Group: "a", Limit: 2}), slices.DeleteFunc(slices.Clone(kept), func(c *call.Call) bool { return c.Group != "a" })...)
}

func filters(d *Driver) {
	calls := d.fill()
	matches := func(want, got string) bool { return want == "" || want == got }
	for _, method := range []string{"", Put, "/no.Such/Method"} {
		for _, key := range []string{"", "0", "4"} {
			for _, group := range []string{"", "a"} {
				for _, states := range [][]call.State{nil, {call.Queued, call.Retrying}, {call.Succeeded}, {call.Running, call.Awaiting}, {call.Scheduled}, {call.Rejected, call.Exhausted}} {
					for _, since := range []call.Time{0, call.TimeOf(calls[20].Seq)} {
						want := slices.DeleteFunc(slices.Clone(calls), func(c *call.Call) bool {
							return !matches(method, c.Method) || !matches(key, c.Key) || !matches(group, c.Group) ||
								(states != nil && !slices.Contains(states, c.State)) || call.TimeOf(c.Seq) < since
						})
						d.Expect(d.all(store.Filter{Method: method, Key: key, Group: group, States: states, Since: since, Limit: 5}), want...)
					}
				}
			}
		}
	}
}

func personAndBackendFilters(d *Driver) {
	calls := d.fill()
	for i, c := range calls {
		if i%4 < 2 {
			calls[i] = d.Edit(c, func(c *call.Call, _ call.Time) (*call.Call, error) {
				next := c.WithProgress("moved")
				next.Backend = "other"
				return next, nil
			})
		}
	}
	matches := func(want, got string) bool { return want == "" || want == got }
	for _, f := range []store.Filter{{Person: "p"}, {Person: "p", Backend: "other"}, {Backend: "other"}, {Backend: call.DefaultBackend}, {Backend: "none"}} {
		for _, f.Method = range []string{"", Put} {
			for _, f.Group = range []string{"", "a"} {
				for _, f.States = range [][]call.State{nil, {call.Running, call.Retrying}, {call.Succeeded}, {call.Scheduled, call.Awaiting}} {
					for _, f.FinishedSince = range []call.Time{0, call.TimeOf(calls[20].Seq)} {
						f.Limit = 3
						d.Expect(d.all(f), slices.DeleteFunc(slices.Clone(calls), func(c *call.Call) bool {
							return !matches(f.Method, c.Method) || !matches(f.Group, c.Group) || !matches(f.Person, c.Person) || !matches(f.Backend, c.Backend) ||
								(f.Backend != "" && c.State.Final()) || (f.States != nil && !slices.Contains(f.States, c.State)) || c.Finished < f.FinishedSince
						})...)
					}
				}
			}
		}
	}
}

func changedPerson(d *Driver) {
	var calls []*call.Call
	for i := range 4 {
		arrival := Call(Put, strconv.Itoa(i))
		arrival.Group, arrival.Person = "shop", "ann"
		if calls = append(calls, d.Add(arrival)...); i == 1 { // so that housekeeping has seen some and not others
			d.Check(d.Store.Maintain(d.Context()))
		}
	}
	for i, c := range calls {
		d.Edit(c, func(c *call.Call, now call.Time) (*call.Call, error) {
			if i%2 == 0 {
				return c.Amended(&call.Call{Request: []byte("bo's"), Person: "bo"}, nil), nil
			}
			return c.Cancelled("", now).ErasedTo(call.Remains{Group: c.Group}), nil
		})
	}
	for range 2 {
		d.Expect(d.all(store.Filter{Person: "ann", Limit: 9}))
		d.Expect(d.all(store.Filter{Person: "bo", Limit: 9}), calls[2], calls[0])
		d.Expect(d.all(store.Filter{Group: "shop", Limit: 9}), calls[3], calls[2], calls[1], calls[0])
		d.Check(d.Store.Maintain(d.Context()))
	}
}

func pageBytes(d *Driver) {
	big := Call(Get, "")
	big.Request = make([]byte, 256<<10)
	var calls []*call.Call
	for range 17 { // Like the queue, the test keeps a commit small enough for the store's timeouts.
		calls = append(calls, d.Add(big)...)
	}
	page, err := d.Store.List(d.Context(), store.Filter{Limit: 1000})
	d.Check(err)
	if size := len(page.Calls) * len(big.Request); !page.More || size >= 4<<20 {
		d.Errorf("a page of %d bytes, with more: %v", size, page.More)
	}
	slices.Reverse(calls)
	d.Expect(d.all(store.Filter{Limit: 1000}), calls...)
}

func concurrentGets(d *Driver) {
	large := Call(Put, "large")
	large.Request = make([]byte, 100_000)
	calls := d.Add(Call(Get, "small"), Call(Put, "small"), large)
	wanted := map[call.Name]*call.Call{
		calls[0].Name(): calls[0], {Method: Put, Key: "small"}: calls[1], calls[2].Name(): calls[2], {Method: Put, Key: "large"}: calls[2],
		{Seq: 1}: nil, {Method: Get, Key: "small"}: nil, {Method: Put, Key: "missing"}: nil,
	}
	var callers sync.WaitGroup
	defer callers.Wait()
	for range 50 {
		for name, want := range wanted {
			callers.Go(func() {
				got, err := d.Store.Get(d.Context(), name)
				if want == nil && !errors.Is(err, call.ErrNotFound) || want != nil && (err != nil || got.ID != want.ID || len(got.Request) != len(want.Request)) {
					d.Errorf("%v is wrongly found or missed: %v", name, err)
				}
			})
		}
	}
}

func someBytes(d *Driver) {
	big := Call(Get, "")
	big.Request = make([]byte, 1000)
	calls := d.Add(big, big, big)
	some, err := d.Store.GetMany(d.Context(), []int64{calls[2].Seq, calls[0].Seq, calls[1].Seq}, 1999)
	d.Check(err)
	d.Expect(some, calls[2], calls[0])
}

func alarms(d *Driver) {
	now := d.Store.Now()
	scheduled, expiring := Call(Put, "scheduled"), Call(Put, "expiring")
	scheduled.Start, expiring.Expire = now.Add(3*time.Hour), now.Add(2*time.Hour)
	d.Add(Call(Put, "awaiting"), Call(Put, "awaiting too"))
	awaiting := d.End(d.Claim(1)[0], call.Awaiting) // It stalls in an hour.
	later := d.End(d.Claim(1)[0], call.Awaiting)
	added := d.Add(scheduled, expiring, Call(Put, "plain"))
	expect := func(after time.Duration, limit int, want ...int64) {
		d.Helper()
		if got, err := d.Store.Search(d.Context(), store.Alarms{Now: now.Add(after), Limit: limit}); err != nil || !slices.Equal(got, want) {
			d.Errorf("after %v the alarms are %v (%v), want %v", after, got, err, want)
		}
	}
	expect(time.Minute, 9)
	expect(90*time.Minute, 9, awaiting.Seq, later.Seq)
	expect(9*time.Hour, 1, added[0].Seq, added[1].Seq, awaiting.Seq) // Each state has its own limit.
	if got, err := d.Store.Search(d.Context(), store.Alarms{After: added[1].Alarm(now), Now: now.Add(9 * time.Hour), Limit: 9}); err != nil || !slices.Equal(got, []int64{added[0].Seq}) {
		d.Errorf("the alarms after the expiry are %v (%v), want only the start", got, err)
	}
	d.Expect(d.Claim(9), added[1:]...)
	d.Edit(awaiting, Cancel)
	d.Edit(later, Cancel)
	expect(9*time.Hour, 9, added[0].Seq)
}

func dueAfter(d *Driver) {
	d.Add(Call(Put, "retrying"))
	retrying := d.End(d.Claim(1)[0], call.Retrying)
	queued := d.Add(Call(Put, "queued"), Call(Get, "queued"))[0]
	for _, test := range []struct {
		queued, retrying call.Time
		want             []int64
	}{
		{queued.Due, retrying.Due, nil},
		{queued.Due - 1, retrying.Due, []int64{queued.Seq}},
		{queued.Due, retrying.Due - 1, []int64{retrying.Seq}},
	} {
		if got, err := d.Store.Search(d.Context(), store.DueAfter{Queued: test.queued, Retrying: test.retrying}); err != nil || !slices.Equal(got, test.want) {
			d.Errorf("found %v (%v), want %v", got, err, test.want)
		}
	}
	if got, err := d.Store.Search(d.Context(), store.DueAfter{At: Call(Get, "").At()}); err != nil || len(got) > 0 {
		d.Errorf("found %v (%v) of a method that has no call due", got, err)
	}
}

func (d *Driver) expectSettings(want plan.Settings) {
	d.Helper()
	if got, err := d.Store.Settings(d.Context()); err != nil || got.Paused != want.Paused || got.Limits.Tag() != want.Limits.Tag() || !slices.Equal(got.Facts, want.Facts) {
		d.Errorf("the settings are %+v (%v), want %+v", got, err, want)
	}
}

func facts(d *Driver) {
	for _, fact := range []string{"b", "a", "b"} {
		d.Adjust(plan.Remember(fact))
	}
	d.restart()
	d.expectSettings(plan.Settings{Facts: []string{"a", "b"}})
}

func load(d *Driver) {
	calls := d.fill()
	d.Limit(&activev1.Limit{Method: Put, MaxUnfinished: 1 << 30})
	settings := plan.Settings{Facts: []string{"a fact"}, Limits: d.Limits}
	pages := func(last error) store.Contents {
		return store.Contents{
			Settings: settings,
			Calls:    func(yield func([]*call.Call, error) bool) { _ = yield(calls[:10], nil) && yield(calls[10:], last) },
		}
	}
	if err := d.Store.Load(d.Context(), pages(nil)); !errors.Is(err, store.ErrNotEmpty) {
		d.Errorf("a load into a used store: %v", err)
	}

	target := Drive(d.T, d.place, d.place(d.T), d.Owner)
	broken := errors.New("the source broke")
	if err := target.Store.Load(d.Context(), pages(broken)); !errors.Is(err, broken) {
		d.Errorf("a load from a broken source: %v", err)
	}
	target.expectSettings(plan.Settings{})
	settings.Paused = true
	target.Check(target.Store.Load(d.Context(), pages(nil)))
	target.expectSettings(settings)
	target.Pause(false)
	for _, c := range calls {
		target.expectStored(c)
	}
	target.expectStats(calls)
	target.Expect(target.all(store.Filter{Group: "a", Limit: 5}), d.all(store.Filter{Group: "a", Limit: 5})...)
	target.Expect(target.all(store.Filter{Person: "p", Limit: 5}), d.all(store.Filter{Person: "p", Limit: 5})...)
	target.expectArrived(target.Commit(target.Batch(0, Call(Put, "2"))), errRepeated)

	// The last call stored waits behind the first, which is running.
	target.Claim(len(calls))
	target.End(calls[len(calls)-1], call.Succeeded)
	target.Expect(target.Claim(len(calls)), calls[0])
}
