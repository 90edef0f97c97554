// Package feed reads the events of once calls in the order of their commits, and relays them to subscribers.
package feed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/store"
)

const entriesPerRead = 64

// Feed tracks the end of the stored feed, to wake readers when that changes. Each reader keeps its own cursor.
type Feed struct {
	store  store.Store
	pager  *store.Pager
	closed <-chan struct{}

	mu    sync.Mutex
	end   place
	grown chan struct{} // It is closed and replaced when end changes.
}

// New returns a Feed whose readers stop waiting once closed is.
func New(pager *store.Pager, closed <-chan struct{}) *Feed {
	return &Feed{store: pager.Store, pager: pager, closed: closed, grown: make(chan struct{})}
}

// Growth returns a channel that is closed once the feed may have more than it has now.
func (f *Feed) Growth() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.grown
}

// Publish makes the events that any process has committed readable, and wakes the readers if there are new ones.
func (f *Feed) Publish(ctx context.Context) error {
	last, err := f.store.Publish(ctx)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// The number alone would not do: after a failover, that of a lost entry is given out again.
	if end := (place{entry: last.Number, tag: last.Tag}); end != f.end {
		close(f.grown)
		f.end, f.grown = end, make(chan struct{})
	}
	return nil
}

// Event is an event of the feed, with its call as that stands now.
type Event struct {
	call.Event
	Cursor call.Cursor // The place just after it.
	Time   call.Time
	Call   *call.Call
}

// Query asks for the events of a method after a cursor. The answer ends after
// Limit events, or once the sizes of their calls add up to Bytes.
type Query struct {
	Method       string
	After        call.Cursor
	Limit, Bytes int
}

// Events returns events and the cursor to continue from. If there are none yet, it waits
// for one until timeout fires. A nil timeout never fires.
func (f *Feed) Events(ctx context.Context, query Query, timeout <-chan time.Time) ([]Event, call.Cursor, error) {
	for {
		growth := f.Growth()
		events, next, err := f.read(ctx, query)
		if err != nil || len(events) > 0 {
			return events, next, err
		}
		query.After = next
		select {
		case <-growth:
		case <-timeout:
			return nil, next, nil
		case <-ctx.Done():
			return nil, "", ctx.Err()
		case <-f.closed:
			return nil, "", commit.ErrClosed
		}
	}
}

// End returns the cursor after every event that has been committed.
func (f *Feed) End(ctx context.Context) (call.Cursor, error) {
	last, err := f.store.Publish(ctx)
	if err != nil {
		return "", err
	}
	// Unlike Publish, this returns only what a failover cannot undo.
	entries, err := f.store.Entries(ctx, last.Number, 1)
	if err != nil || len(entries) == 0 {
		return "", cmp.Or(err, ErrCursorUndone)
	}
	events, err := decode(entries[0])
	return place{entries[0].Number, entries[0].Tag, len(events)}.cursor(), err
}

// LastEventBy returns the time of the latest event that is no later than a time, or zero. It bisects the feed.
func (f *Feed) LastEventBy(ctx context.Context, by call.Time) (found call.Time, _ error) {
	last, err := f.store.Publish(ctx)
	for low, high := int64(0), last.Number; err == nil && low <= high; {
		var entries []store.Entry
		middle := (low + high) / 2
		if entries, err = f.store.Entries(ctx, middle, 1); len(entries) > 0 && entries[0].Time <= by {
			found, low = entries[0].Time, entries[0].Number+1
		} else {
			high = middle - 1
		}
	}
	return found, err
}

// read returns no events only if it has reached the end of the feed.
func (f *Feed) read(ctx context.Context, query Query) (events []Event, next call.Cursor, err error) {
	for next = query.After; len(events) == 0; {
		var bare []Event
		if bare, next, err = f.readEntries(ctx, next, query.Limit); err != nil || len(bare) == 0 {
			return nil, next, err
		}
		if events, next, err = f.withCalls(ctx, bare, query); err != nil {
			return nil, "", err
		}
	}
	return events, next, nil
}

// readEntries returns at most limit events, of any method and without their calls. It also
// returns the cursor that it started from, which for Beginning is the real place in the feed.
func (f *Feed) readEntries(ctx context.Context, after call.Cursor, limit int) (events []Event, from call.Cursor, _ error) {
	at, err := placeOf(after)
	if err != nil {
		return nil, "", err
	}
	for more := true; more && len(events) < limit; {
		entries, err := f.store.Entries(ctx, at.entry, entriesPerRead)
		switch {
		case err != nil:
			return nil, "", err
		case len(entries) == 0:
			return nil, "", ErrCursorUndone
		case at.entry != 0 && entries[0].Number != at.entry:
			return nil, "", ErrCursorExpired
		}
		for i, entry := range entries {
			stored, err := decode(entry)
			switch {
			case err != nil:
				return nil, "", err
			case at.entry == 0: // The first entry only marks where the feed begins.
				at = place{entry.Number, entry.Tag, len(stored)}
				after = at.cursor()
			case i > 0:
				at = place{entry.Number, entry.Tag, 0}
			case entry.Tag != at.tag || at.passed > len(stored):
				return nil, "", ErrCursorUndone
			}
			for _, event := range stored[at.passed:min(len(stored), at.passed+limit-len(events))] {
				at.passed++
				events = append(events, Event{Event: event, Cursor: at.cursor(), Time: entry.Time})
			}
		}
		more = len(entries) == entriesPerRead
	}
	return events, after, nil
}

func decode(entry store.Entry) ([]call.Event, error) {
	events, err := call.DecodeEvents(entry.Events)
	if err != nil {
		return nil, fmt.Errorf("entry %d of the feed is damaged: %w", entry.Number, err)
	}
	return events, nil
}

// withCalls reads the call of each event, until the calls add up to query.Bytes. It returns
// the events of the query's method, and the cursor of the last event that it looked at.
func (f *Feed) withCalls(ctx context.Context, bare []Event, query Query) (events []Event, next call.Cursor, _ error) {
	var seqs []int64
	for _, event := range bare {
		if !slices.Contains(seqs, event.Seq) {
			seqs = append(seqs, event.Seq)
		}
	}
	found, covered, err := f.pager.Page(ctx, seqs, query.Bytes)
	if err != nil {
		return nil, "", err
	}
	calls := make(map[int64]*call.Call, len(found))
	for _, c := range found {
		calls[c.Seq] = c
	}
	for bytes := 0; len(bare) > 0 && bytes < query.Bytes && !slices.Contains(seqs[covered:], bare[0].Seq); bare = bare[1:] {
		event := bare[0]
		if next, event.Call = event.Cursor, calls[event.Seq]; event.Call == nil {
			continue
		}
		if bytes += event.Call.Size(); event.Call.Method == query.Method {
			events = append(events, event)
		}
	}
	return events, next, nil
}
