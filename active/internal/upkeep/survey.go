package upkeep

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	surveyInterval = 2 * time.Second
	// A survey may read every unfinished call, at about a microsecond each. So each puts off the next survey by a hundred times that.
	restPerCall = 100 * time.Microsecond
	// surveyed is how many of the oldest calls in each state are looked at.
	surveyed = 100
	// largestBacklogs is how many groups a survey names.
	largestBacklogs = 5
	// A rate is no excuse for a long wait if it would start all the waiting calls within briefQueue.
	briefQueue = 10 * time.Second
	// A call that has failed ownFault times in a row is late by itself, whatever limit it is under.
	ownFault = 5
	// A call is stuck once the same thing has gone wrong in this many attempts in a row.
	stuckAfter = 2
)

// Surveyor finds the calls that are late or stuck. That costs too much for each scrape
// of the metrics, so it works in the background and keeps its latest findings.
type Surveyor struct {
	Store store.Store

	latest sync.Map // From a method's name to its *activev1.Survey.
	next   time.Time
}

// Job surveys the calls of some methods.
func (s *Surveyor) Job(methods []string) Job {
	pass := func(ctx context.Context) error { return s.pass(ctx, methods) }
	return Job{Name: "survey", Pass: Whole(pass), Interval: surveyInterval, Share: OneIn(20)}
}

// Latest returns a copy of a method's latest survey, or nil.
func (s *Surveyor) Latest(method string) *activev1.Survey {
	stored, _ := s.latest.Load(method)
	survey, _ := stored.(*activev1.Survey)
	return proto.CloneOf(survey)
}

func (s *Surveyor) pass(ctx context.Context, methods []string) error {
	if len(methods) == 0 || time.Now().Before(s.next) {
		return nil
	}
	stats, err := s.Store.Stats(ctx)
	if err != nil {
		return err
	}
	var rest time.Duration
	for _, method := range methods {
		now := s.Store.Now()
		v := survey{s.Store, method, stats, stats.Tally.ByMethod()[method], stats.Limits.Of(method), now, &activev1.Survey{Time: timestamppb.New(now.Std())}}
		if err := v.run(ctx); err != nil {
			return err
		}
		s.latest.Store(method, v.found)
		rest += time.Duration(v.counts.Total()) * restPerCall
	}
	s.next = time.Now().Add(rest)
	return nil
}

// A survey is one look at one method's calls.
type survey struct {
	store  store.Store
	method string
	stats  store.Stats
	counts call.Counts
	limits limit.Method
	now    call.Time

	found *activev1.Survey
}

func (v survey) run(ctx context.Context) error {
	if v.counts.Total() == v.counts.Scheduled {
		return nil
	}
	backlogs, err := v.store.Backlogs(ctx, v.method, largestBacklogs)
	for _, backlog := range backlogs {
		v.found.Backlogs = append(v.found.Backlogs, &activev1.Backlog{Group: backlog.Group, Calls: backlog.Calls})
	}
	if err != nil || v.stats.Paused || v.limits.AllPaused("") {
		return err
	}
	if err := v.findFailing(ctx); err != nil {
		return err
	}
	return v.findWaiting(ctx)
}

// findFailing looks at the calls that are past their first attempt. Only a pause excuses those.
func (v survey) findFailing(ctx context.Context) error {
	which := v.unpaused()
	if err := v.visit(ctx, which, v.noteFailures, call.Retrying); err != nil {
		return err
	}
	which.MinSpent = 2
	return v.visit(ctx, which, v.noteFailures, call.Running, call.Held, call.Awaiting)
}

func (v survey) noteFailures(c *call.Call) {
	failures := c.Failures()
	if len(failures) >= ownFault && c.State != call.Awaiting {
		v.noteWait(c)
	}
	if len(failures) < stuckAfter {
		return
	}
	if !slices.ContainsFunc(failures[:stuckAfter], wasAnswered) {
		v.found.StallingKeys = append(v.found.StallingKeys, c.Key)
	}
	if c.AtUndo() {
		v.found.FailingUndoKeys = append(v.found.FailingUndoKeys, c.Key)
	}
}

// findWaiting looks at the calls that wait, and that no pause or limit holds back.
func (v survey) findWaiting(ctx context.Context) error {
	if holds(v.limits.Whole, v.counts) {
		return nil
	}
	which := v.unpaused()
	for name, l := range v.limits.Backends {
		if holds(l, v.stats.Tally[call.Backend{Method: v.method, Name: name}]) {
			which.NotAt = append(which.NotAt, name)
		}
	}
	if v.limits.Metered("") {
		running := map[string]int{}
		count := func(c *call.Call) {
			if running[c.Group]++; running[c.Group] == v.limits.MaxRunning(c.Group) {
				which.NotOf = append(which.NotOf, c.Group)
			}
		}
		if err := v.visit(ctx, store.Oldest{Method: v.method, Limit: math.MaxInt32}, count, call.Running, call.Held); err != nil {
			return err
		}
	}
	return v.visit(ctx, which, v.noteWait, call.Queued, call.Retrying)
}

func (v survey) noteWait(c *call.Call) {
	v.found.UnheldWait = durationpb.New(max(v.found.GetUnheldWait().AsDuration(), v.now.Sub(c.AtWorkSince())))
}

// holds reports whether a limit is what keeps the calls under it from starting.
func holds(l *activev1.Limit, calls call.Counts) bool {
	atRate := l.GetMaxPerSecond() > 0 && float64(calls.Queued+calls.Retrying) > l.GetMaxPerSecond()*briefQueue.Seconds()
	atMost := l.GetMaxRunning() > 0 && calls.Running >= int64(l.GetMaxRunning())
	return l.GetPaused() || atRate || atMost
}

func (v survey) unpaused() store.Oldest {
	paused := func(limits map[string]*activev1.Limit) []string {
		return slices.DeleteFunc(slices.Collect(maps.Keys(limits)), func(name string) bool { return !limits[name].GetPaused() })
	}
	return store.Oldest{Method: v.method, NotAt: paused(v.limits.Backends), NotOf: paused(v.limits.Groups), Limit: surveyed}
}

func (v survey) visit(ctx context.Context, which store.Oldest, visit func(*call.Call), states ...call.State) error {
	for _, which.State = range states {
		if err := v.store.Outlines(ctx, which, visit); err != nil {
			return err
		}
	}
	return nil
}

func wasAnswered(attempt *activev1.Attempt) bool {
	return attempt.GetOutcome() != activev1.Outcome_OUTCOME_STALLED && attempt.GetOutcome() != activev1.Outcome_OUTCOME_TIMED_OUT
}
