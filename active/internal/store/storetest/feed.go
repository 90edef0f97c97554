package storetest

import (
	"slices"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// Feed publishes the feed and returns all of it, having checked its numbers.
func (d *Driver) Feed() []store.Entry {
	d.Helper()
	last, err := d.Store.Publish(d.Context())
	d.Check(err)
	entries, err := d.Store.Entries(d.Context(), 0, 1000)
	d.Check(err)
	for i, entry := range entries {
		if want := last.Number - int64(len(entries)-1-i); entry.Number != want {
			d.Fatalf("entry %d has the number %d, want %d", i, entry.Number, want)
		}
	}
	if tag := entries[len(entries)-1].Tag; last.Tag != tag {
		d.Fatalf("the last entry was published with the tag %d, and has %d", last.Tag, tag)
	}
	return entries
}

// ExpectEvents fails the test unless the entries after the first hold just these events.
func (d *Driver) ExpectEvents(want ...call.Event) {
	d.Helper()
	var got []call.Event
	for _, entry := range d.Feed()[1:] {
		events, err := call.DecodeEvents(entry.Events)
		d.Check(err)
		got = append(got, events...)
	}
	if !slices.Equal(got, want) {
		d.Errorf("the feed has %v, want %v", got, want)
	}
}

func feed(d *Driver) {
	d.Add(Call(Put, "a"), Call(Get, "b"))
	running := d.Claim(2)
	once := running[0].Seq
	d.End(running[1], call.Succeeded)
	d.Edit(d.End(running[0], call.Exhausted), Retry)
	d.Feed()
	d.Edit(running[0], Cancel)
	d.restart()
	d.ExpectEvents(call.Event{Seq: once, State: call.Exhausted}, call.Event{Seq: once, State: call.Queued, Index: 1},
		call.Event{Seq: once, State: call.Cancelled, Index: 2})
}

func sweepFeed(d *Driver) {
	var events []call.Event
	for _, key := range []string{"a", "b", "c"} {
		events = append(events, call.Event{Seq: d.Edit(d.Add(Call(Put, key))[0], Cancel).Seq, State: call.Cancelled})
	}
	entries := d.Feed()
	for _, pass := range []struct {
		before call.Time
		left   []call.Event
	}{{entries[1].Time, events}, {entries[2].Time + 1, events[2:]}, {d.Store.Now().Add(time.Hour), nil}} {
		_, err := d.Store.Sweep(d.Context(), store.Cutoffs{Events: pass.before}, 100)
		d.Check(err)
		d.ExpectEvents(pass.left...)
	}
	if first := d.Feed()[0]; first.Number != entries[3].Number || first.Tag != entries[3].Tag {
		d.Errorf("the feed begins with %v, want %v", first, entries[3])
	}
}

func steps(d *Driver) {
	d.Adjust(plan.Subscribe("s", "1"))
	step := func(steps ...plan.Advance) *plan.Plan {
		batch := d.Batch(0)
		batch.Advances = map[*call.Call]plan.Advance{}
		for _, step := range steps {
			arrival := Call(Get, "k")
			batch.Arrivals, batch.Advances[arrival] = append(batch.Arrivals, arrival), step
		}
		return d.Commit(batch)
	}
	first, second := plan.Advance{Subscriber: "s", From: "1", To: "2"}, plan.Advance{Subscriber: "s", From: "2", To: "3"}
	d.expectArrived(step(second, first, first, second), plan.ErrOutOfStep, errStored, plan.ErrOutOfStep, errStored)
	d.Adjust(plan.Subscribe("s", "1"))
	d.expectArrived(step(first, plan.Advance{Subscriber: "unknown", From: "1"}), plan.ErrOutOfStep, plan.ErrOutOfStep)
	if settings, err := d.Store.Settings(d.Context()); err != nil || settings.Subscribers["s"] != "3" {
		d.Errorf("the settings are %+v (%v), want the subscriber at 3", settings, err)
	}
}
