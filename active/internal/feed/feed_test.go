package feed

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// failedOver is a store whose feed has a second entry that is lost, and later another with the same number.
type failedOver struct {
	store.Store
	published store.Entry
	readable  atomic.Pointer[[]store.Entry]
}

func (s *failedOver) Publish(context.Context) (store.Entry, error) { return s.published, nil }

func (s *failedOver) Entries(context.Context, int64, int) ([]store.Entry, error) {
	return *s.readable.Load(), nil
}

func (*failedOver) GetMany(_ context.Context, seqs []int64, _ int) ([]*call.Call, error) {
	return []*call.Call{{Seq: seqs[0]}}, nil
}

func TestAReaderIsWokenByAnEntryThatTakesTheNumberOfALostOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := store.Entry{Number: 1, Tag: 1}
		s := &failedOver{published: store.Entry{Number: 2, Tag: 2}}
		s.readable.Store(&[]store.Entry{first})
		f := New(&store.Pager{Store: s}, nil)
		if err := f.Publish(t.Context()); err != nil {
			t.Fatal(err)
		}
		go func() {
			synctest.Wait() // The reader has found nothing, and waits.
			s.published = store.Entry{Number: 2, Tag: 3, Events: call.EncodeEvents([]call.Event{{Seq: 7, State: call.Succeeded}})}
			s.readable.Store(&[]store.Entry{first, s.published})
			if err := f.Publish(t.Context()); err != nil {
				t.Error(err)
			}
		}()
		events, _, err := f.Events(t.Context(), Query{After: Beginning, Limit: 9, Bytes: 1 << 20}, time.After(time.Minute))
		if err != nil || len(events) != 1 {
			t.Errorf("the reader got %v (%v), want the new entry's event", events, err)
		}
	})
}
