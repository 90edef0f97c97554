package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/gate"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	// publishPause spaces out the passes that make new events readable.
	publishPause   = 100 * time.Millisecond
	entriesPerRead = 64
)

// feed tracks the end of the stored feed, to wake readers when it grows. Each reader keeps its own cursor.
type feed struct {
	unpublished signal // It is raised by a commit with events.
	readers     gate.Gate

	mu    sync.Mutex
	last  int64
	grown chan struct{} // It is closed and replaced when last changes.
}

func newFeed() *feed {
	return &feed{unpublished: make(signal, 1), readers: make(gate.Gate, maxFeedReaders), grown: make(chan struct{})}
}

// growth returns a channel that is closed once the feed may have more than it has now.
func (f *feed) growth() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.grown
}

func (f *feed) endsAt(last int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last != f.last {
		close(f.grown)
		f.last, f.grown = last, make(chan struct{})
	}
}

// keepPublishing makes events readable: soon after this process has committed
// them, and within a tick if another has.
func (q *Queue) keepPublishing(ctx context.Context) {
	for rest(ctx, publishPause) {
		last, err := q.store.Publish(ctx)
		if q.warn(ctx, "could not publish events", err); err == nil {
			q.feed.endsAt(last)
		}
		select {
		case <-q.feed.unpublished:
		case <-time.After(tick - publishPause):
		case <-ctx.Done():
		}
	}
}

// Event is an event of the feed, with its call as that stands now.
type Event struct {
	call.Event
	Cursor call.Cursor // The place just after it.
	Time   call.Time
	Call   *call.Call
}

// FeedQuery asks for the events of a method after a cursor. The answer ends after
// Limit events, or once the sizes of their calls add up to Bytes.
type FeedQuery struct {
	Method       string
	After        call.Cursor
	Limit, Bytes int
}

// Events returns events and the cursor to continue from. If there are none yet, it waits
// for one until patience fires. A nil patience never fires.
func (q *Queue) Events(ctx context.Context, query FeedQuery, patience <-chan time.Time) (events []Event, next call.Cursor, err error) {
	if _, err := placeOf(query.After); err != nil {
		return nil, "", err // A mistyped cursor must not upgrade the store.
	}
	for {
		growth := q.feed.growth()
		err = q.asFeedReader(ctx, func() (err error) {
			events, next, err = q.readEvents(ctx, query)
			return err
		})
		if err != nil || len(events) > 0 {
			return events, next, err
		}
		query.After = next
		select {
		case <-growth:
		case <-patience:
			return nil, next, nil
		case <-ctx.Done():
			return nil, "", ctx.Err()
		case <-q.closed:
			return nil, "", ErrClosed
		}
	}
}

// EndOfFeed returns the cursor after every event that has been committed.
func (q *Queue) EndOfFeed(ctx context.Context) (end call.Cursor, err error) {
	err = q.asFeedReader(ctx, func() error {
		last, err := q.store.Publish(ctx)
		if err != nil {
			return err
		}
		entries, err := q.store.Entries(ctx, last, 1)
		if err != nil || len(entries) == 0 {
			return cmp.Or(err, ErrCursorUndone)
		}
		events, err := decode(entries[0])
		end = place{entries[0].Number, entries[0].Tag, len(events)}.cursor()
		return err
	})
	return end, err
}

// asFeedReader calls read in its turn among the feed's readers. It upgrades the
// store first: a build of schema 1 writes no events, so the feed would have gaps.
func (q *Queue) asFeedReader(ctx context.Context, read func() error) error {
	return q.feed.readers.Pass(ctx, func() error {
		if err := q.Upgrade(ctx); err != nil {
			return err
		}
		return read()
	})
}

// readEvents returns no events only if it has reached the end of the feed.
func (q *Queue) readEvents(ctx context.Context, query FeedQuery) (events []Event, next call.Cursor, err error) {
	for next = query.After; len(events) == 0; {
		var bare []Event
		if bare, next, err = q.readEntries(ctx, next, query.Limit); err != nil || len(bare) == 0 {
			return nil, next, err
		}
		if events, next, err = q.withCalls(ctx, bare, query); err != nil {
			return nil, "", err
		}
	}
	return events, next, nil
}

// readEntries returns at most limit events, of any method and without their calls. It also
// returns the cursor that it started from, which for Beginning is the real place in the feed.
func (q *Queue) readEntries(ctx context.Context, after call.Cursor, limit int) (events []Event, from call.Cursor, _ error) {
	at, err := placeOf(after)
	if err != nil {
		return nil, "", err
	}
	for more := true; more && len(events) < limit; {
		entries, err := q.store.Entries(ctx, at.entry, entriesPerRead)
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
func (q *Queue) withCalls(ctx context.Context, bare []Event, query FeedQuery) (events []Event, next call.Cursor, _ error) {
	var seqs []int64
	for _, event := range bare {
		if !slices.Contains(seqs, event.Seq) {
			seqs = append(seqs, event.Seq)
		}
	}
	found, covered, err := q.getSome(ctx, seqs, query.Bytes)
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
