package storetest

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/orderd/orderd/active/internal/store"
)

func (d *Driver) stats() store.Stats {
	d.Helper()
	stats, err := d.Store.Stats(d.Context())
	d.Check(err)
	return stats
}

// all pages through a list.
func (d *Driver) all(filter store.Filter) (calls []*store.Call) {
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
func (d *Driver) fill() (calls []*store.Call) {
	states := []store.State{store.Running, store.Retrying, store.Succeeded, store.Rejected, store.Exhausted, store.Cancelled, store.Queued}
	for i := range 42 {
		arrival := Call([]string{Put, Get}[i%2], strconv.Itoa(i))
		arrival.Group = []string{"", "a", "b"}[i%3]
		batch := d.Batch(1, arrival)
		batch.Lanes = nil
		call := d.Commit(batch).Inserts[0]
		if state := states[i%len(states)]; state != store.Running {
			call = d.End(call, state)
		}
		if calls = append(calls, call); i == 25 { // so that housekeeping has seen some and not others
			_, err := d.Store.Sweep(d.Context(), 0, 1)
			d.Check(err)
		}
	}
	calls = append(calls, d.Add(Call(Get, "0"))...)
	slices.Reverse(calls)
	return calls
}

func (d *Driver) expectStats(calls []*store.Call) {
	d.Helper()
	tally, oldest := store.Tally{}, map[string]store.Time{}
	for _, call := range calls {
		if tally.Add(call.Method, call.State, 1); !call.State.Final() {
			oldest[call.Method] = store.TimeOf(call.Seq)
		}
	}
	if got := d.stats(); !maps.Equal(got.Tally, tally) || !maps.Equal(got.Oldest, oldest) {
		d.Errorf("stats are %v, want %v and %v", got, tally, oldest)
	}
}

func stats(d *Driver) {
	calls := d.fill()
	d.expectStats(calls)
	_, err := d.Store.Sweep(d.Context(), 0, 1)
	d.Check(err)
	d.restart()
	d.expectStats(calls)
}

func sweep(d *Driver) {
	calls := d.fill()
	expiring := func(call *store.Call) bool { return call.State.Final() && !call.Once }
	kept := slices.DeleteFunc(slices.Clone(calls), expiring)
	now := d.Store.Now()
	for _, pass := range []struct {
		before      store.Time
		limit, want int
	}{{now.Add(-time.Hour), 100, 0}, {now.Add(time.Hour), 5, 5}, {now.Add(time.Hour), 100, len(calls) - len(kept) - 5}} {
		if swept, err := d.Store.Sweep(d.Context(), pass.before, pass.limit); err != nil || swept != pass.want {
			d.Errorf("swept %d (%v), want %d", swept, err, pass.want)
		}
	}
	d.Expect(d.all(store.Filter{Limit: 100}), kept...)
	d.Expect(d.all(store.Filter{Group: "a", Limit: 2}), slices.DeleteFunc(slices.Clone(kept), func(call *store.Call) bool { return call.Group != "a" })...)
	if count, err := d.Store.Count(d.Context()); err != nil || count != len(kept) {
		d.Errorf("counted %d (%v), want %d", count, err, len(kept))
	}
}

func filters(d *Driver) {
	calls := d.fill()
	matches := func(want, got string) bool { return want == "" || want == got }
	for _, method := range []string{"", Put, "/no.Such/Method"} {
		for _, key := range []string{"", "0", "4"} {
			for _, group := range []string{"", "a"} {
				for _, states := range [][]store.State{nil, {store.Queued, store.Retrying}, {store.Succeeded}, {store.Running}, {store.Rejected, store.Exhausted}} {
					for _, since := range []store.Time{0, store.TimeOf(calls[20].Seq)} {
						want := slices.DeleteFunc(slices.Clone(calls), func(call *store.Call) bool {
							return !matches(method, call.Method) || !matches(key, call.Key) || !matches(group, call.Group) ||
								(states != nil && !slices.Contains(states, call.State)) || store.TimeOf(call.Seq) < since
						})
						d.Expect(d.all(store.Filter{Method: method, Key: key, Group: group, States: states, Since: since, Limit: 5}), want...)
					}
				}
			}
		}
	}
}

func pageBytes(d *Driver) {
	big := Call(Get, "")
	big.Request = make([]byte, 256<<10)
	calls := d.Add(slices.Repeat([]*store.Call{big}, 17)...)
	page, err := d.Store.List(d.Context(), store.Filter{Limit: 1000})
	d.Check(err)
	if size := len(page.Calls) * len(big.Request); !page.More || size >= 4<<20 {
		d.Errorf("a page of %d bytes, with more: %v", size, page.More)
	}
	slices.Reverse(calls)
	d.Expect(d.all(store.Filter{Limit: 1000}), calls...)
}

func load(d *Driver) {
	calls := d.fill()
	pages := func(last error) func(func([]*store.Call, error) bool) {
		return func(yield func([]*store.Call, error) bool) { _ = yield(calls[:10], nil) && yield(calls[10:], last) }
	}
	if err := d.Store.Load(d.Context(), pages(nil)); !errors.Is(err, store.ErrNotEmpty) {
		d.Errorf("a load into a used store: %v", err)
	}

	target := Drive(d.T, d.place, d.place(d.T), d.Owner)
	broken := errors.New("the source broke")
	if err := target.Store.Load(d.Context(), pages(broken)); !errors.Is(err, broken) {
		d.Errorf("a load from a broken source: %v", err)
	}
	target.Check(target.Store.Load(d.Context(), pages(nil)))
	for _, call := range calls {
		target.expectStored(call)
	}
	target.expectStats(calls)
	target.Expect(target.all(store.Filter{Group: "a", Limit: 5}), d.all(store.Filter{Group: "a", Limit: 5})...)
	target.expectVerdicts(target.Commit(target.Batch(0, Call(Put, "2"))), store.Repeated)

	// The last call stored waits behind the first, which is running.
	target.Claim(len(calls))
	target.End(calls[len(calls)-1], store.Succeeded)
	target.Expect(target.Claim(len(calls)), calls[0])
}
