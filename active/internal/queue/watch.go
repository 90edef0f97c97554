package queue

import (
	"context"
	"iter"
	"sync"

	"github.com/orderd/orderd/active/internal/store"
)

// Watch yields a call as it stands and as it changes, up to a final state or an
// error. A slow consumer skips revisions and delays nobody.
func (q *Queue) Watch(ctx context.Context, id string) iter.Seq2[*store.Call, error] {
	return func(yield func(*store.Call, error) bool) {
		// Joining before the first read leaves no gap for a change to fall into.
		seq, _ := store.SeqOf(id)
		w := q.watches.join(seq)
		defer q.watches.leave(seq)
		call, err := q.Get(ctx, id)
		if err == nil {
			q.watches.publish(call)
		}
		for yield(call, err) && err == nil && !call.State.Final() {
			call, err = q.await(ctx, w, call.Revision)
		}
	}
}

// Get returns the call with a ticket id, or store.ErrNotFound.
func (q *Queue) Get(ctx context.Context, id string) (*store.Call, error) {
	seq, ok := store.SeqOf(id)
	if !ok {
		return nil, store.ErrNotFound
	}
	call, err := q.store.Get(ctx, seq)
	if err == nil && call.ID != id {
		return nil, store.ErrNotFound
	}
	return call, err
}

// await returns a later revision than seen, even if the queue has closed since it came.
func (q *Queue) await(ctx context.Context, w *watch, seen int64) (*store.Call, error) {
	var err error
	for {
		call, changed := q.watches.read(w)
		switch {
		case call == nil:
			return nil, store.ErrNotFound
		case call.Revision > seen:
			return call, nil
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
	latest   *store.Call   // nil before the first read, and once the call is deleted
	changed  chan struct{} // closed and replaced when latest is
}

func (w *watch) set(call *store.Call) {
	close(w.changed)
	w.latest, w.changed = call, make(chan struct{})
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

func (s *watches) read(w *watch) (*store.Call, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.latest, w.changed
}

func (s *watches) publish(call *store.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.bySeq[call.Seq]; w != nil && (w.latest == nil || call.Revision > w.latest.Revision) {
		w.set(call)
	}
}

// expire ends the watches of a call that another process finished and deleted.
func (s *watches) expire(seq int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.bySeq[seq]; w != nil && w.latest != nil && !w.latest.State.Final() {
		w.set(nil)
	}
}

// revisions returns what is known of each watched call.
func (s *watches) revisions() map[int64]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := make(map[int64]int64, len(s.bySeq))
	for seq, w := range s.bySeq {
		known[seq] = 0
		if w.latest != nil {
			known[seq] = w.latest.Revision
		}
	}
	return known
}
