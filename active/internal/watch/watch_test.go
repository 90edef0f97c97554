package watch

import (
	"context"
	"slices"
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// oneCall is a shared store that holds one call.
type oneCall struct {
	store.Shared
	c *call.Call
}

func (s *oneCall) Get(context.Context, call.Name) (*call.Call, error) { return s.c, nil }

func (s *oneCall) GetMany(context.Context, []int64, int) ([]*call.Call, error) {
	return []*call.Call{s.c}, nil
}

func (s *oneCall) Versions(context.Context, []int64) (map[int64]store.Version, error) {
	return map[int64]store.Version{s.c.Seq: {Revision: s.c.Revision, State: s.c.State}}, nil
}

func TestOnlyTheStoreCanTakeAWatchBackToAnEarlierRevision(t *testing.T) {
	queued := new(call.Call).Accepted(&call.Sequence{}, 1)
	running := queued.Started(call.Claimant{}, 1, 1)
	noted, cancelled := running.WithProgress("lost in a failover"), queued.Cancelled("", 1)
	s := &oneCall{c: queued}
	watches := New(&store.Pager{Store: s}, nil)

	var seen []*call.Call
	for c, err := range watches.Watch(t.Context(), queued.ID) {
		switch seen = append(seen, c); {
		case err != nil:
			t.Fatal(err)
		case c == queued: // Commits and reads race, so the later revision may come first.
			watches.Observe(&plan.Plan{Edited: []plan.Answer{{Call: noted}}, Started: []*call.Call{running}})
		case c == noted:
			s.c = cancelled
			if err := watches.Refresh(t.Context(), s); err != nil {
				t.Fatal(err)
			}
		}
	}
	if want := []*call.Call{queued, noted, cancelled}; !slices.Equal(seen, want) || len(watches.bySeq) > 0 {
		t.Errorf("the watch saw %v, want %v; %d watches are left", seen, want, len(watches.bySeq))
	}
}
