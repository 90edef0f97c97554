package commit

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

var errDown = errors.New("down")

// emptyStore takes a second for each commit, and finds no call.
type emptyStore struct {
	store.Store
	down    atomic.Bool
	commits atomic.Int32
}

func (*emptyStore) Settings(context.Context) (plan.Settings, error) { return plan.Settings{}, nil }

func (s *emptyStore) Commit(_ context.Context, batch *plan.Batch) (*plan.Plan, error) {
	time.Sleep(time.Second)
	if s.commits.Add(1); s.down.Load() {
		return nil, errDown
	}
	return batch.Plan(batch.NewSnapshot(nil, nil)), nil
}

type noWorkers struct{}

func (noWorkers) Idle() int         { return 0 }
func (noWorkers) Offer(*plan.Batch) {}

func withCommitter(t *testing.T, test func(*testing.T, *Committer, *emptyStore)) {
	synctest.Test(t, func(t *testing.T) {
		s, inbox := &emptyStore{}, NewInbox()
		m := &Committer{
			Store: s, Inbox: inbox, Settings: &Settings{Store: s, Inbox: inbox}, Workers: noWorkers{}, QueueLimit: 1000,
			Report: func(Result) {}, Logger: slog.New(slog.DiscardHandler),
		}
		if err := m.Settings.Refresh(t.Context()); err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		go m.Run(ctx)
		test(t, m, s)
		stop()
		<-inbox.Closed()
	})
}

func TestWhatPilesUpDuringACommitSharesTheNext(t *testing.T) {
	withCommitter(t, func(t *testing.T, m *Committer, s *emptyStore) {
		answers := make(chan plan.Answer)
		for range 100 {
			go func() { answers <- m.Inbox.Submit(t.Context(), &call.Call{})[0] }()
			synctest.Wait()
		}
		for range 100 {
			if answer := <-answers; !answer.Changed {
				t.Errorf("a call got %+v", answer)
			}
		}
		if commits := s.commits.Load(); commits != 2 {
			t.Errorf("they took %d commits, want one for the first and one for the rest", commits)
		}
	})
}

func TestAnOutageRefusesAllButWhatMustPersist(t *testing.T) {
	withCommitter(t, func(t *testing.T, m *Committer, s *emptyStore) {
		s.down.Store(true)
		result, stored := Edit(call.Name{Seq: 1}, call.Unchanged), make(chan plan.Answer, 1)
		result.MustPersist, result.Done = true, func(answer plan.Answer) { stored <- answer }
		m.Inbox.Add(result)
		if err := m.Inbox.Submit(t.Context(), &call.Call{})[0].Err; !errors.Is(err, errDown) || !errors.Is(m.Outage(), errDown) {
			t.Errorf("a call got %v, and the outage is %v", err, m.Outage())
		}

		time.Sleep(time.Minute)
		s.down.Store(false)
		if answer := <-stored; !errors.Is(answer.Err, call.ErrNotFound) || !result.InDoubt() || m.Outage() != nil {
			t.Errorf("the result got %+v, in doubt: %t; the outage is %v", answer, result.InDoubt(), m.Outage())
		}
	})
}
