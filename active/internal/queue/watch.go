package queue

import (
	"context"
	"iter"
	"sync"

	"github.com/orderd/orderd/active/internal/call"
)

// Watch yields a call as it stands and as it changes, up to a final state or an
// error. A slow consumer skips revisions and delays nobody.
func (q *Queue) Watch(ctx context.Context, id string) iter.Seq2[*call.Call, error] {
	return func(yield func(*call.Call, error) bool) {
		// Joining before the first read leaves no gap for a change to fall into.
		seq, _ := call.SeqOf(id)
		w := q.watches.join(seq)
		defer q.watches.leave(seq)
		c, err := q.Get(ctx, id)
		if err == nil {
			q.watches.publish(c)
			c, err = q.await(ctx, w, nil) // Another watcher may know of a later revision.
		}
		for yield(c, err) && err == nil && !c.State.Final() {
			c, err = q.await(ctx, w, c)
		}
	}
}

// await returns the call once it differs from seen. A change that came before the queue closed is still returned.
func (q *Queue) await(ctx context.Context, w *watch, seen *call.Call) (*call.Call, error) {
	var err error
	for {
		c, changed := q.watches.read(w)
		switch {
		case c == nil:
			return nil, call.ErrNotFound
		case c != seen:
			return c, nil
		case err != nil:
			return nil, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		case <-q.closed:
			err = ErrClosed
		}
	}
}

// watches holds the latest revision of each call that somebody watches.
type watches struct {
	mu    sync.Mutex
	bySeq map[int64]*watch
}

type watch struct {
	watchers int
	latest   *call.Call    // It is nil before the first read, and once the call is deleted.
	changed  chan struct{} // It is closed and replaced when latest is.
}

func (w *watch) set(c *call.Call) {
	close(w.changed)
	w.latest, w.changed = c, make(chan struct{})
}

func (s *watches) join(seq int64) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.bySeq[seq]
	if w == nil {
		w = &watch{changed: make(chan struct{})}
		s.bySeq[seq] = w
	}
	w.watchers++
	return w
}

func (s *watches) leave(seq int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.bySeq[seq]
	if w.watchers--; w.watchers == 0 {
		delete(s.bySeq, seq)
	}
}

func (s *watches) read(w *watch) (*call.Call, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.latest, w.changed
}

// publish ignores a revision that is not the latest, since reads and commits race.
func (s *watches) publish(c *call.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.bySeq[c.Seq]; w != nil && (w.latest == nil || c.Revision > w.latest.Revision) {
		w.set(c)
	}
}

// replace sets a watch to stored, which is nil if the call is gone, provided that the
// watch still holds known, its revision from before the store was read. Unlike publish it
// can go back to a lower revision, as a store does when a failover loses commits.
func (s *watches) replace(known, stored *call.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.bySeq[known.Seq]; w != nil && w.latest == known && (stored != nil || !known.State.Final()) {
		w.set(stored)
	}
}

// latest returns what is known of each watched call.
func (s *watches) latest() map[int64]*call.Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := make(map[int64]*call.Call, len(s.bySeq))
	for seq, w := range s.bySeq {
		if w.latest != nil {
			known[seq] = w.latest
		}
	}
	return known
}
