package upkeep

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

var surveyTime = call.Time(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())

// surveyedStore holds the calls of the method "m", oldest first.
type surveyedStore struct {
	store.Store
	limits limit.Set
	calls  []*call.Call
}

func (surveyedStore) Now() call.Time { return surveyTime }

func (surveyedStore) Backlogs(context.Context, string, int) ([]store.Backlog, error) { return nil, nil }

func (s surveyedStore) Stats(context.Context) (store.Stats, error) {
	stats := store.Stats{Limits: s.limits, Tally: call.Tally{}}
	for _, c := range s.calls {
		stats.Tally.Add(c.At(), c.State, 1)
	}
	return stats, nil
}

func (s surveyedStore) Outlines(_ context.Context, which store.Oldest, visit func(*call.Call)) error {
	for _, c := range s.calls {
		if which.Limit > 0 && c.State == which.State && c.Spent >= which.MinSpent && !slices.Contains(which.NotAt, c.Backend) && !slices.Contains(which.NotOf, c.Group) {
			which.Limit--
			visit(c)
		}
	}
	return nil
}

// aged returns a call that has a group's name for its key, and whose past attempts ended a minute ago.
func aged(group, backend string, state call.State, minutes time.Duration, past ...activev1.Outcome) *call.Call {
	c := &call.Call{Method: "m", Key: group, Group: group, Backend: backend, State: state, Spent: int32(len(past))}
	c.Start = surveyTime.Add(-minutes * time.Minute)
	for _, outcome := range past {
		c.History = append(c.History, &activev1.Attempt{Outcome: outcome, Failure: &activev1.Failure{}, EndTime: timestamppb.New(surveyTime.Add(-time.Minute).Std())})
	}
	return c
}

func TestSurvey(t *testing.T) {
	const failed, stalled, open = activev1.Outcome_OUTCOME_ERROR, activev1.Outcome_OUTCOME_STALLED, activev1.Outcome_OUTCOME_UNSPECIFIED
	// More than a survey looks at, so they would hide what comes after them.
	backlog := slices.Repeat([]*call.Call{aged("big", "a", call.Queued, 600)}, 2*surveyed)
	running, other := aged("big", "a", call.Running, 600, open), aged("small", "b", call.Queued, 20)
	failing := aged("big", "a", call.Retrying, 30, failed, failed, failed, failed, failed)
	moved := aged("small", "b", call.Queued, 600, activev1.Outcome_OUTCOME_SUCCEEDED)
	moved.Steps = []call.Step{{Name: "next"}}
	big, each := &activev1.Limit_Group{Group: "big"}, &activev1.Limit_EachGroup{EachGroup: true}

	for name, c := range map[string]struct {
		limit    *activev1.Limit
		calls    []*call.Call
		minutes  time.Duration
		stalling string
	}{
		"nothing holds the backlog":         {&activev1.Limit{MaxUnfinished: 9}, nil, 600, ""},
		"a paused group":                    {&activev1.Limit{Scope: big, Paused: true}, []*call.Call{failing}, 0, ""},
		"a paused group and another":        {&activev1.Limit{Scope: big, Paused: true}, []*call.Call{other}, 20, ""},
		"a paused backend and another":      {&activev1.Limit{Backend: "a", Paused: true}, []*call.Call{failing, other}, 20, ""},
		"a backend's rate and another":      {&activev1.Limit{Backend: "a", MaxPerSecond: 1}, []*call.Call{other}, 20, ""},
		"a rate far above the backlog":      {&activev1.Limit{MaxPerSecond: 1000}, nil, 600, ""},
		"such a rate at a backend":          {&activev1.Limit{Backend: "a", MaxPerSecond: 1000}, nil, 600, ""},
		"a group at its limit":              {&activev1.Limit{Scope: big, MaxRunning: 1}, []*call.Call{running, other}, 20, ""},
		"one of all groups at the limit":    {&activev1.Limit{Scope: each, MaxRunning: 1}, []*call.Call{running, other}, 20, ""},
		"a group's limit is not reached":    {&activev1.Limit{Scope: each, MaxRunning: 2}, []*call.Call{running}, 600, ""},
		"the method's limit is reached":     {&activev1.Limit{MaxRunning: 1}, []*call.Call{running, other}, 0, ""},
		"the method's limit is not reached": {&activev1.Limit{MaxRunning: 2}, []*call.Call{running}, 600, ""},
		"one error under a limit":           {&activev1.Limit{MaxPerSecond: 1}, []*call.Call{aged("big", "a", call.Retrying, 600, failed)}, 0, ""},
		"many errors under a limit":         {&activev1.Limit{MaxPerSecond: 1}, []*call.Call{failing}, 30, ""},
		"a long wait at an earlier step":    {&activev1.Limit{Backend: "a", MaxPerSecond: 1}, []*call.Call{moved}, 1, ""},
		"one silence, or two": {&activev1.Limit{MaxPerSecond: 1}, []*call.Call{
			aged("once", "a", call.Awaiting, 600, failed, stalled, open), aged("twice", "a", call.Awaiting, 600, stalled, stalled, open),
			aged("since answered", "a", call.Retrying, 600, stalled, stalled, failed),
		}, 0, "twice"},
	} {
		c.limit.Method = "m"
		limits, err := limit.Set{}.With(c.limit)
		if err != nil {
			t.Fatal(err)
		}
		surveyor := Surveyor{Store: surveyedStore{limits: limits, calls: slices.Concat(backlog, c.calls)}}
		if err := surveyor.pass(t.Context(), []string{"m"}); err != nil {
			t.Fatal(err)
		}
		if got := surveyor.Latest("m"); got.GetUnheldWait().AsDuration() != c.minutes*time.Minute || strings.Join(got.GetStallingKeys(), ",") != c.stalling {
			t.Errorf("%s: got %v, want a wait of %d minutes and %q stalling", name, got, c.minutes, c.stalling)
		}
	}
}
