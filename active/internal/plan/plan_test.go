package plan

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/pace"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const put, get = "/test.Box/Put", "/test.Box/Get"

var backends = []string{call.DefaultBackend, "other"}

// A shelf is the least that passes for a store: it takes snapshots and executes writes.
type shelf struct {
	calls    map[int64]*call.Call
	copies   []*call.Call // Every revision that was ever stored, for edits to start from.
	tally    call.Tally
	sequence call.Sequence
	now      call.Time
	heard    map[int64]call.State // What a reader of the feed last heard of each call.
	places   map[Lane]Place
	limits   limit.Set
}

func (s *shelf) sorted(by func(*call.Call) int64, keep func(*call.Call) bool) []*call.Call {
	calls := slices.DeleteFunc(slices.Collect(maps.Values(s.calls)), func(c *call.Call) bool { return !keep(c) })
	slices.SortFunc(calls, func(a, b *call.Call) int { return cmp.Or(cmp.Compare(by(a), by(b)), cmp.Compare(a.Seq, b.Seq)) })
	return calls
}

func (s *shelf) line(object string) []*call.Call {
	return s.sorted(func(c *call.Call) int64 { return c.Position }, func(c *call.Call) bool { return c.Object() == object && !c.State.Final() })
}

func (s *shelf) due(keep func(*call.Call) bool) []*call.Call {
	return s.sorted(func(c *call.Call) int64 { return int64(c.Due) }, func(c *call.Call) bool { return c.Due != 0 && c.Due <= s.now && keep(c) })
}

func (s *shelf) count(method string, keep func(*call.Call) bool) (byGroup map[string]int, total int) {
	byGroup = map[string]int{}
	for _, c := range s.calls {
		if c.Method == method && keep(c) {
			byGroup[c.Group]++
			total++
		}
	}
	return byGroup, total
}

func runningAt(backend string) func(*call.Call) bool {
	return func(c *call.Call) bool { return c.State == call.Running && (backend == "" || c.Backend == backend) }
}

func unfinished(c *call.Call) bool { return !c.State.Final() }

var groups = []string{"", "x", "y"}

func (s *shelf) read(reading Reading) []Turn {
	due := func(group string) []*call.Call {
		return s.due(func(c *call.Call) bool { return LaneOf(c) == reading.Lane && c.Group == group })
	}
	turns := reading.Turns(func(from string) iter.Seq2[string, call.Time] {
		return func(yield func(string, call.Time) bool) {
			for _, group := range groups {
				if calls := due(group); group >= from && len(calls) > 0 && !yield(group, calls[0].Due) {
					return
				}
			}
		}
	})
	for i, turn := range turns {
		calls := due(turn.Group)
		turns[i].Calls = calls[:min(len(calls), turn.Depth)]
	}
	return turns
}

func (s *shelf) snapshot(b *Batch) *Snapshot {
	heads := map[call.Name]Head{}
	for _, name := range b.Names() {
		heads[name] = Head{Call: s.calls[name.Seq]}
	}
	snapshot := b.NewSnapshot(heads, maps.Clone(s.tally))
	snapshot.Now, snapshot.Sequence = s.now, s.sequence
	for _, edit := range b.Edits {
		snapshot.Calls[edit.Name.Seq] = s.calls[edit.Name.Seq]
	}
	for _, c := range s.calls {
		if c.Once {
			snapshot.Originals[OnceKeyOf(c)] = c
		}
		if calls := s.line(c.Object()); c.Keyed && len(calls) > 0 {
			line := Line{Length: int64(len(calls)), LastPosition: calls[len(calls)-1].Position}
			if i := slices.IndexFunc(calls, func(c *call.Call) bool { return snapshot.Calls[c.Seq] == nil }); i >= 0 {
				line.Next = calls[i]
			}
			snapshot.Lines[c.Object()] = line
		}
	}
	for group := range b.Uncounted() {
		byGroup, _ := s.count(group.Method, unfinished)
		snapshot.Unfinished[group] = int64(byGroup[group.Name])
	}
	for _, at := range b.Metered(snapshot) {
		byGroup, _ := s.count(at.Method, runningAt(at.Name))
		snapshot.Meters[at] = Meter{Running: byGroup, At: snapshot.Now}
	}
	for _, reading := range b.Readings(snapshot, snapshot.Lanes()) {
		snapshot.Ready[reading.Lane] = s.read(reading)
	}
	return snapshot
}

func (s *shelf) execute(t *rapid.T, writes Writes) {
	stored := slices.Clone(writes.Inserts)
	for _, update := range writes.Updates {
		if s.calls[update.Old.Seq] != update.Old {
			t.Fatalf("an update replaces %+v, which is not what is stored", update.Old)
		}
		stored = append(stored, update.New)
	}
	for _, c := range stored {
		s.calls[c.Seq], s.copies = c, append(s.copies, c)
	}
	for _, event := range writes.Events {
		if s.heard[event.Seq] == event.State {
			t.Fatalf("%+v is in the feed twice", event)
		}
		s.heard[event.Seq] = event.State
	}
	s.tally.Merge(writes.Tally)
	s.sequence = writes.Sequence
}

var errRefused = errors.New("refused")

func ending(next call.State) call.Transition {
	return func(c *call.Call, now call.Time) (*call.Call, error) {
		if !c.State.InAttempt() {
			return nil, errRefused
		}
		return c.Ended(call.End{Next: next, Pause: 3 * time.Second}, now), nil
	}
}

var transitions = []call.Transition{
	ending(call.Succeeded), ending(call.Exhausted), ending(call.Retrying), ending(call.Queued), ending(call.Awaiting),
	func(c *call.Call, now call.Time) (*call.Call, error) { return c.Cancelled("", now), nil },
	func(c *call.Call, now call.Time) (*call.Call, error) {
		return c.Answered(call.End{Next: call.Rejected}, now), nil
	},
	func(c *call.Call, _ call.Time) (*call.Call, error) { return c, nil }, // As an alarm does.
	func(c *call.Call, now call.Time) (*call.Call, error) {
		return c.Amended(&call.Call{Detail: call.Detail{Start: now.Add(2 * time.Second)}}, nil), nil
	},
	func(c *call.Call, _ call.Time) (*call.Call, error) { return c.WithProgress("note"), nil },
	func(c *call.Call, now call.Time) (*call.Call, error) {
		if c.State != call.Retrying && !c.State.Final() {
			return nil, errRefused
		}
		return c.Retried(now), nil
	},
}

func (s *shelf) drawBatch(t *rapid.T) *Batch {
	b := &Batch{QueueLimit: 8, Claimant: call.Claimant{Owner: "me"}, Limits: s.limits, ReadBytes: 1 << 20}
	b.Offers = func(at call.Backend) *Offer {
		places := map[Kind]Place{}
		for _, kind := range kinds {
			places[kind] = s.places[Lane{at, kind}]
		}
		return &Offer{Allowed: new(pace.Pacer).Allow(pace.Loads{}, time.Time{}), Turns: Turns{Places: places}}
	}
	b.Workers = make([]int64, rapid.IntRange(0, 3).Draw(t, "workers"))
	for range min(len(s.copies), rapid.IntRange(0, 6).Draw(t, "edits")) {
		old := s.copies[len(s.copies)-1-rapid.IntRange(0, len(s.copies)-1).Draw(t, "copy")]
		b.Edits = append(b.Edits, Edit{Name: old.Name(), Transition: transitions[rapid.IntRange(0, len(transitions)-1).Draw(t, "transition")]})
	}
	for range rapid.IntRange(0, 3).Draw(t, "arrivals") {
		key := rapid.SampledFrom([]string{"a", "b", ""}).Draw(t, "key")
		arrival := &call.Call{Method: get, Key: key, Keyed: key != "", Group: rapid.SampledFrom(groups).Draw(t, "group")}
		arrival.Backend, arrival.Priority = rapid.SampledFrom(backends).Draw(t, "backend"), call.Priority(rapid.IntRange(0, 2).Draw(t, "priority"))
		if key != "" && rapid.Bool().Draw(t, "once") {
			arrival.Method, arrival.Once = put, true
		}
		if seconds := rapid.IntRange(-4, 3).Draw(t, "start, if positive"); seconds > 0 {
			arrival.Start = s.now.Add(time.Duration(seconds) * time.Second)
		}
		if seconds := rapid.IntRange(-9, 5).Draw(t, "expiry, if above -2"); seconds > -2 {
			arrival.Expire = max(s.now, arrival.Start).Add(time.Duration(seconds) * time.Second)
		}
		b.Arrivals = append(b.Arrivals, arrival)
	}
	return b
}

func (s *shelf) checkLines(t *rapid.T) {
	tally, once := call.Tally{}, map[OnceKey]bool{}
	for _, c := range s.calls {
		one := call.Tally{}
		one.Add(c.At(), c.State, 1)
		tally.Merge(one)
		if c.Once && once[OnceKeyOf(c)] {
			t.Fatalf("%+v is stored twice", c)
		}
		once[OnceKeyOf(c)] = true
		front := !c.State.Final() && (!c.Keyed || s.line(c.Object())[0] == c)
		if heard := s.heard[c.Seq]; (c.Once && c.State.Final() && heard != c.State) || (heard.Final() && heard != c.State) || (!c.Once && heard != 0) {
			t.Fatalf("the feed's last word is state %d, of %+v", heard, c)
		}
		if active := c.Due != 0 || c.State.InAttempt(); active != (front && c.State != call.Scheduled) {
			t.Fatalf("at the front of its line: %v; due or running: %v; %+v", front, active, c)
		}
	}
	if !maps.Equal(tally, s.tally) {
		t.Fatalf("the tallies add up to %v, and the calls to %v", s.tally, tally)
	}
}

func drawLimits(t *rapid.T) (limits limit.Set) {
	for range rapid.IntRange(0, 3).Draw(t, "limits") {
		l := &activev1.Limit{
			Method: rapid.SampledFrom([]string{put, get}).Draw(t, "method"), Paused: rapid.IntRange(0, 5).Draw(t, "paused on 5") == 5,
			MaxRunning: rapid.Int32Range(0, 2).Draw(t, "running"), MaxUnfinished: rapid.Int64Range(0, 4).Draw(t, "unfinished"),
		}
		switch rapid.IntRange(0, 3).Draw(t, "scope") {
		case 3:
			l.Backend, l.MaxUnfinished = "other", 0
		case 1:
			l.Scope = &activev1.Limit_EachGroup{EachGroup: true}
		case 2:
			l.Scope = &activev1.Limit_Group{Group: "x"}
		}
		var err error
		if limits, err = limits.With(l); err != nil {
			t.Fatal(err)
		}
	}
	return limits
}

// within reports whether a count keeps to a limit, of which zero is none.
func within[N int | int32 | int64](count int, limit N) bool { return limit == 0 || count <= int(limit) }

// mayRun reports whether the limits allow what runs, and more calls of c's group besides.
func (s *shelf) mayRun(c *call.Call, more int) bool {
	limits := s.limits.Of(c.Method)
	byGroup, total := s.count(c.Method, runningAt(""))
	_, atBackend := s.count(c.Method, runningAt(c.Backend))
	return !limits.Paused(c.Backend, c.Group) && within(atBackend+more, limits.On(c.Backend).GetMaxRunning()) &&
		within(total+more, limits.Whole.GetMaxRunning()) && within(byGroup[c.Group]+more, limits.MaxRunning(c.Group))
}

func (s *shelf) hasRoom(c *call.Call) bool { return s.mayRun(c, 1) }

func (s *shelf) checkLimits(t *rapid.T, p *Plan) {
	for _, c := range p.Started {
		if !s.mayRun(c, 0) {
			t.Fatalf("%+v starts past a limit", c)
		}
	}
	for _, c := range p.Inserts {
		limits := s.limits.Of(c.Method)
		byGroup, total := s.count(c.Method, unfinished)
		if unfinished(c) && (!within(total, limits.Whole.GetMaxUnfinished()) || !within(byGroup[c.Group], limits.MaxUnfinished(c.Group))) {
			t.Fatalf("%+v is accepted past a limit", c)
		}
	}
}

func (s *shelf) checkPlan(t *rapid.T, b *Batch, snapshot *Snapshot, p *Plan) {
	for _, c := range p.Started {
		if !c.InWindow(s.now) {
			t.Fatalf("%+v starts outside its window, at %d", c, s.now)
		}
	}
	// Until its alarm ends it, an expired call takes a place in the snapshot of its lane.
	hidden := len(s.due(func(c *call.Call) bool { return c.Expired(s.now) })) > 0
	due := s.due(s.hasRoom)
	waiting := len(due)
	if idle := len(b.Workers) - len(p.Started); idle < 0 || (idle > 0 && waiting > 0 && !p.More && !snapshot.Halted && !hidden) {
		t.Fatalf("%d workers are idle while %d calls are due", idle, waiting)
	}
	if snapshot.Halted && len(p.Started) > 0 {
		t.Fatalf("a halted plan starts %v", p.Started)
	}
	for _, c := range p.Inserts {
		overtaken := func(other *call.Call) bool {
			return other.At() == c.At() && other.Priority == c.Priority && other.Group == c.Group && other.Seq < c.Seq
		}
		if c.State == call.Running && len(s.due(overtaken)) > 0 && !hidden {
			t.Fatalf("%+v starts ahead of a call that was due", c)
		}
	}
	for i, edit := range b.Edits {
		if busy := snapshot.Busy[Subject(s.calls[edit.Name.Seq])]; busy != errors.Is(p.Edited[i].Err, ErrBusy) {
			t.Fatalf("the subject is busy: %v; the answer is %+v", busy, p.Edited[i])
		}
	}
	if writes := len(p.Inserts)+len(p.Updates) > 0; (p.Answered() > 0 && !writes) != p.Barrier {
		t.Fatalf("%d answers, writes: %v, barrier: %v", p.Answered(), writes, p.Barrier)
	}
}

func TestEveryPlanKeepsTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &shelf{calls: map[int64]*call.Call{}, tally: call.Tally{}, heard: map[int64]call.State{}, now: call.At(time.Unix(1e9, 0))}
		s.places, s.limits = map[Lane]Place{}, drawLimits(t)
		for range 25 {
			s.now = s.now.Add(time.Second)
			b := s.drawBatch(t)
			snapshot, untouched := s.snapshot(b), s.snapshot(b)
			snapshot.Halted = rapid.IntRange(0, 9).Draw(t, "halted on 9") == 9
			snapshot.Busy["/test.Box/a"] = rapid.IntRange(0, 9).Draw(t, "busy on 9") == 9
			p := b.Plan(snapshot)
			if !reflect.DeepEqual(snapshot.Lines, untouched.Lines) || !maps.Equal(snapshot.Originals, untouched.Originals) {
				t.Fatal("planning changed the snapshot")
			}
			s.execute(t, p.Writes)
			maps.Copy(s.places, p.Places)
			s.checkLines(t)
			s.checkLimits(t, p)
			s.checkPlan(t, b, snapshot, p)
		}
	})
}

func TestACallIsCheckedOnlyIfAllItsEditsKnowTheSameRevision(t *testing.T) {
	agreed, named, disputed := &call.Call{Seq: 1}, &call.Call{Seq: 2}, &call.Call{Seq: 3}
	b := Batch{ReadBytes: 1, Edits: []Edit{
		{Known: agreed}, {Known: named}, {Known: disputed},
		{Known: agreed}, {Name: named.Name()}, {Known: &call.Call{Seq: 3, Revision: 1}},
	}}
	s := b.NewSnapshot(map[call.Name]Head{named.Name(): {Call: named}}, nil)
	if !slices.Equal(s.Check, []*call.Call{agreed}) || !slices.Equal(s.Read, []*call.Call{named, disputed}) {
		t.Errorf("checks %v and reads %v", s.Check, s.Read)
	}
}
