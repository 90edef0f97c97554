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
	reads int
}

func (s *narrowStore) GetSome(_ context.Context, seqs []int64, _ int) ([]*call.Call, error) {
	s.reads++
	return []*call.Call{{Seq: seqs[0]}}, nil
}

func TestAJobLeavesTheLinkToTheCommitterWhileCommitsFail(t *testing.T) {
	link, outage := &narrowStore{}, errors.New("the commit timed out")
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
