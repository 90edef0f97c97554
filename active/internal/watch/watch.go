// Package watch follows single calls as they change, whichever process changes them.
package watch

import (
	"context"
	"iter"
	"sync"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// Watches holds the latest revision of each call that somebody watches.
type Watches struct {
	pager  *store.Pager
	closed <-chan struct{}

	mu    sync.Mutex
	bySeq map[int64]*watch
}

// New returns Watches that end once closed is.
func New(pager *store.Pager, closed <-chan struct{}) *Watches {
	return &Watches{pager: pager, closed: closed, bySeq: map[int64]*watch{}}
}

// Observe passes on what a commit of this process has found or changed.
func (s *Watches) Observe(planned *plan.Plan) {
	for _, answer := range planned.Edited {
		if answer.Call != nil {
			s.publish(answer.Call)
		}
	}
	for _, c := range planned.Started {
		s.publish(c)
	}
}

// Watch yields a call as it stands and as it changes, up to a final state or an
// error. A slow consumer skips revisions and delays nobody.
func (s *Watches) Watch(ctx context.Context, id string) iter.Seq2[*call.Call, error] {
	return func(yield func(*call.Call, error) bool) {
		// Joining before the first read leaves no gap for a change to fall into.
		seq, _ := call.SeqOf(id)
		w := s.join(seq)
		defer s.leave(seq)
		c, err := store.GetTicket(ctx, s.pager.Store, id)
		if err == nil {
			s.publish(c)
			c, err = s.await(ctx, w, nil) // Another watcher may know of a later revision.
		}
		for yield(c, err) && err == nil && !c.State.Final() {
			c, err = s.await(ctx, w, c)
		}
	}
}

// await returns the call once it differs from seen. A change that came before the shutdown is still returned.
func (s *Watches) await(ctx context.Context, w *watch, seen *call.Call) (*call.Call, error) {
	var err error
	for {
		c, changed := s.read(w)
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
		case <-s.closed:
			err = commit.ErrClosed
		}
	}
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

func (s *Watches) join(seq int64) *watch {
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

func (s *Watches) leave(seq int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.bySeq[seq]
	if w.watchers--; w.watchers == 0 {
		delete(s.bySeq, seq)
	}
}

func (s *Watches) read(w *watch) (*call.Call, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.latest, w.changed
}

// publish ignores a revision that is not the latest, since reads and commits race.
func (s *Watches) publish(c *call.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.bySeq[c.Seq]; w != nil && (w.latest == nil || c.Revision > w.latest.Revision) {
		w.set(c)
	}
}

// replace sets a watch to stored, which is nil if the call is gone, provided that the
// watch still holds known, its revision from before the store was read. Unlike publish it
// can go back to a lower revision, as a store does when a failover loses commits.
func (s *Watches) replace(known, stored *call.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.bySeq[known.Seq]; w != nil && w.latest == known && (stored != nil || !known.State.Final()) {
		w.set(stored)
	}
}

// latest returns what is known of each watched call.
func (s *Watches) latest() map[int64]*call.Call {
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
