package queue

import (
	"context"
	"errors"
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// narrowStore returns one call for each read, as a store does on a slow link.
type narrowStore struct {
	store.Store
	reads  int
	onRead func()
}

func (s *narrowStore) GetSome(_ context.Context, seqs []int64, _ int) ([]*call.Call, error) {
	s.reads++
	s.onRead()
	return []*call.Call{{Seq: seqs[0]}}, nil
}

func TestAJobLeavesTheLinkToTheCommitterWhileCommitsFail(t *testing.T) {
	link, outage := &narrowStore{onRead: func() {}}, errors.New("the commit timed out")
	q := &Queue{store: link, inbox: inbox{wake: make(signal, 1)}}
	go func() {
		for {
			select {
			case <-q.inbox.wake:
				q.failure.Store(&outage)
				q.inbox.refuse(work{}, outage)
			case <-t.Context().Done():
				return
			}
		}
	}()

	for _, pass := range []string{"that met the outage", "during the outage"} {
		err := q.editEach(t.Context(), []int64{1, 2, 3}, func(c *call.Call) *request { return newEdit(c, unchanged) })
		if !errors.Is(err, outage) || link.reads != 1 {
			t.Errorf("the pass %s ended with %v after %d reads in all, want the outage after one", pass, err, link.reads)
		}
	}
}

func TestAJobStopsReadingWhenTheCommitOfAnotherFails(t *testing.T) {
	seqs, outage := []int64{1, 2, 3}, errors.New("the commit timed out")
	for name, job := range map[string]func(*Queue) error{
		"a job that finds nothing to edit": func(q *Queue) error {
			return q.editEach(t.Context(), seqs, func(*call.Call) *request { return nil })
		},
		"the retention": func(q *Queue) error { return q.eraseExpired(t.Context(), seqs, 0, call.Action{}) },
	} {
		q := &Queue{}
		link := &narrowStore{onRead: func() { q.failure.Store(&outage) }}
		q.store = link
		if err := job(q); !errors.Is(err, outage) || link.reads != 1 {
			t.Errorf("%s ended with %v after %d reads, want the outage after one", name, err, link.reads)
		}
	}
}

func TestARelayReadsNothingWhileCommitsFail(t *testing.T) {
	outage := errors.New("the commit timed out")
	q := &Queue{store: &narrowStore{onRead: func() { t.Fatal("the relay read a call") }}}
	q.failure.Store(&outage)
	r := relay{Queue: q, unchecked: []int64{1}}
	if _, err := r.pass(t.Context()); !errors.Is(err, outage) {
		t.Errorf("the pass ended with %v, want the outage", err)
	}
}
