package storetest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Erase is the transition that erases a call, and keeps nothing of its request.
func Erase(c *call.Call, _ call.Time) (*call.Call, error) { return c.ErasedTo(call.Remains{}), nil }

// act returns an edit in an actor's name, with a note.
func act(actor string, c *call.Call, transition call.Transition) plan.Edit {
	return plan.Edit{Name: c.Name(), Transition: transition, Action: &call.Action{Actor: actor, RPC: "/rpc", Note: "note"}}
}

// expectAudit compares the entries, newest first, with a list such as "ann:k:note bob::".
func (d *Driver) expectAudit(ticket, want string) (entries []call.AuditEntry) {
	d.Helper()
	var got []string
	for filter := (store.AuditFilter{Ticket: ticket, Limit: 2}); ; filter.Before = entries[len(entries)-1].Number {
		page, err := d.Store.Audit(d.Context(), filter)
		d.Check(err)
		if entries = append(entries, page...); len(page) < filter.Limit {
			break
		}
	}
	for _, e := range entries {
		got = append(got, e.Actor+":"+e.Key+":"+e.Note)
	}
	if strings.Join(got, " ") != want {
		d.Errorf("the audit trail is %q, want %q", got, want)
	}
	return entries
}

func audited(d *Driver) {
	calls := d.Add(Call(Put, "a"), Call(Put, "b"))
	d.Edits(act("ann", calls[0], Cancel), act("again", calls[0], Cancel), act("bob", calls[1], Cancel))
	for _, actor := range []string{"pauser", "again"} {
		d.Adjust(plan.Pause(true, call.Action{Actor: actor}))
	}
	for _, actor := range []string{"limiter", "again"} {
		d.Adjust(plan.LimitChange{To: &activev1.Limit{Method: Put, MaxRunning: 1}, Action: call.Action{Actor: actor}}.Apply)
	}

	d.restart()
	d.expectAudit("", `limiter::{"method":"/test.Box/Put","maxRunning":1} pauser:: bob:b:note ann:a:note`)
	d.expectAudit(calls[0].ID, "ann:a:note")
	d.expectAudit("no such ticket", "")
}

func forgottenGroup(d *Driver) {
	set := func(group string, running int32, unused bool) {
		l := &activev1.Limit{Scope: &activev1.Limit_Group{Group: group}, MaxRunning: running}
		d.Adjust(plan.LimitChange{To: l, Unused: unused}.Apply)
	}
	set(`"ann"`, 1, true)
	set(`"ann"e`, 2, true)
	set(`"ann"e`, 0, false)
	set(`"ann"`, 0, true)
	d.expectAudit("", `::{"group":""} ::{"group":"\"ann\"e"} ::{"group":"\"ann\"e","maxRunning":2} ::{"group":"","maxRunning":1}`)
}

func undelivered(d *Driver) {
	const subscriber = "/test.Mail/Send"
	d.Adjust(plan.Subscribe(subscriber, "cursor"))
	waiting, other := d.Edit(d.Add(Call(Put, "a"))[0], Cancel), d.Edit(d.Add(Call(Put, "b"))[0], Cancel)
	delivery := d.Add(Call(subscriber, "a"), Call(Get, "b"))[0]
	for _, want := range []int64{other.Seq, waiting.Seq} {
		if got, err := d.Store.Search(d.Context(), store.Erasable{Method: Put, Before: other.Finished + 1, Limit: 1}); err != nil || !slices.Equal(got, []int64{want}) {
			d.Errorf("found %v (%v), want %d", got, err, want)
		}
		d.Edit(delivery, Cancel)
	}
}

func sweepAudit(d *Driver) {
	c := d.Add(Call(Put, "k"))[0]
	for i := range 4 {
		d.Edits(act(strconv.Itoa(i), c, Note("progress")))
	}
	newest := d.expectAudit("", "3:k:note 2:k:note 1:k:note 0:k:note")[0]
	for _, want := range []bool{true, false} {
		if more, err := d.Store.Sweep(d.Context(), store.Cutoffs{Audit: newest.Time}, 2); err != nil || more != want {
			d.Errorf("more is %v (%v), want %v", more, err, want)
		}
	}
	d.expectAudit("", "3:k:note")
}

func erasure(d *Driver) {
	var finished []*call.Call
	for i, state := range []call.State{call.Succeeded, call.Exhausted, call.Rejected, call.Cancelled} {
		arrival := Call(Put, strconv.Itoa(i))
		arrival.Group, arrival.Trace = "ann", "trace"
		d.Add(arrival)
		finished = append(finished, d.End(d.Claim(1)[0], state))
	}
	lookups := d.Add(Call(Get, "0"), Call(Get, "1"), Call(Put, "unfinished"))
	d.Edits(act("swept", lookups[0], Cancel))
	expect := func(got []int64, err error, want ...int64) {
		d.Helper()
		if err != nil || !slices.Equal(got, want) {
			d.Errorf("found %v (%v), want %v", got, err, want)
		}
	}
	got, err := d.Store.Search(d.Context(), store.Related{Keys: []string{"0", "2"}})
	expect(got, err, lookups[0].Seq)
	got, err = d.Store.Search(d.Context(), store.Erasable{Method: Put, Before: finished[3].Finished, Limit: 9})
	expect(got, err, finished[0].Seq, finished[2].Seq)
	_, err = d.Store.Sweep(d.Context(), store.Cutoffs{Calls: d.Store.Now().Add(time.Hour)}, 9)
	d.Check(err)

	d.Edits(act("before", finished[0], Note("progress")), act("other", finished[2], Note("progress")))
	erased := d.Edits(act("with", finished[0], Note("more")), act("eraser", finished[0], Erase)).Edited[1].Call
	d.expectStored(erased)
	d.Edits(act("after", erased, Note("late")))
	if c := d.Stored(erased); !c.Erased || c.Group+c.Trace+c.Progress+string(c.Request) != "" {
		d.Errorf("the erased call is %+v", c)
	}
	d.Edits(plan.Edit{Name: d.Add(Call(Get, "0"))[0].Name(), Transition: Erase})
	d.expectAudit("", "after:0: eraser:0:note with:0: other:2:note before:0: swept:0:")
	d.Expect(d.all(store.Filter{Group: "ann", Limit: 9}), finished[3], finished[2], finished[1])
	got, err = d.Store.Search(d.Context(), store.Erasable{Method: Put, Before: finished[3].Finished + 1, Limit: 1})
	expect(got, err, finished[2].Seq)
}

func finishFilters(d *Driver) {
	// Calls finish in another order than that of their acceptance, and some never do.
	var calls []*call.Call
	var times []call.Time
	for i := range 12 {
		arrival := Call(Put, strconv.Itoa(i))
		arrival.Group = strconv.Itoa(i % 2)
		calls = append(calls, d.Add(arrival)...)
		if i%3 != 0 {
			if i%2 == 1 {
				calls[i] = d.Edit(calls[i], Cancel)
			}
			calls[i/2] = d.Edit(calls[i/2], Cancel)
			times = append(times, calls[i/2].Finished)
		}
	}
	calls[1] = d.Edit(calls[1], Erase)
	slices.Reverse(calls)
	for _, group := range []string{"", "1"} {
		for _, since := range []call.Time{0, times[0], times[3], times[5]} {
			for _, until := range []call.Time{0, times[4], times[7], times[7] + 1} {
				want := slices.DeleteFunc(slices.Clone(calls), func(c *call.Call) bool {
					return (group != "" && c.Group != group) || c.Finished < since || (until != 0 && (c.Finished == 0 || c.Finished >= until))
				})
				d.Expect(d.all(store.Filter{Method: Put, Group: group, FinishedSince: since, FinishedUntil: until, Limit: 2}), want...)
			}
		}
	}
	d.Expect(d.all(store.Filter{Method: Put, States: []call.State{call.Queued, call.Succeeded}, FinishedSince: times[3], Limit: 2}))
}

// After the clock has stepped back, a call can finish before the time in its sequence number.
func finishedBeforeItsNumber(d *Driver) {
	early := d.Edit(d.Add(Call(Put, "early"))[0], Cancel)
	stepped := d.Edit(d.Add(Call(Put, "stepped"))[0], func(c *call.Call, now call.Time) (*call.Call, error) {
		next := c.Cancelled("", now)
		next.Finished = early.Finished
		return next, nil
	})
	d.Expect(d.all(store.Filter{Method: Put, FinishedSince: early.Finished, FinishedUntil: early.Finished + 1, Limit: 1}), stepped, early)
}
