package store

// MaxLine is the length of a line at which its object takes no new calls.
const MaxLine = 1000

// Batch is whatever has piled up since the last commit.
type Batch struct {
	// Changes are applied first, and are each to a different call.
	Changes []Change
	// Arrivals are new calls, with only what the caller knows filled in.
	Arrivals []*Call
	// Room is how many more unfinished calls each method of Arrivals may have.
	Room map[string]int64

	Claimant Claimant
	// Workers are idle and want calls from Lanes, which take turns in this order.
	Workers []int64
	Lanes   []Lane

	// Probe asks for a write even if there is nothing to store, to learn whether
	// a store that failed takes writes again.
	Probe bool
}

// Claimant is the process that claims.
type Claimant struct {
	Owner string // unique to the process
	Node  string // its name for people
}

// Change replaces a revision of a call with the next.
type Change struct{ Old, New *Call }

// Finishes reports whether the change takes the call out of its line.
func (c Change) Finishes() bool { return c.New.State.Final() }

// Reopens reports whether the change puts the call back in its line.
func (c Change) Reopens() bool { return c.Old.State.Final() }

// Lane is the due calls of one method. Suspects have a lane of their own, so
// that they can be run one at a time without being in anyone's way.
type Lane struct {
	Method  string
	Suspect bool
}

// Wants returns the most calls that the batch can take from a lane.
func (b *Batch) Wants(lane Lane) int {
	if lane.Suspect {
		return min(1, len(b.Workers))
	}
	return len(b.Workers)
}

// Survey is what a store sees after it has applied a batch's changes. It must
// stay true until the commit.
type Survey struct {
	Applied []bool    // for each change, whether it met its revision
	Lines   []Line    // for each arrival, its object's line
	Twins   []*Call   // for each arrival, the once call that it repeats, or nil
	Ready   [][]*Call // for each lane, the calls due longest, as many as the batch wants
	Halted  bool      // the pool is paused, or the claimant has no lease
}

// NewSurvey returns a survey that has found nothing yet.
func (b *Batch) NewSurvey() *Survey {
	return &Survey{
		Applied: make([]bool, len(b.Changes)),
		Lines:   make([]Line, len(b.Arrivals)),
		Twins:   make([]*Call, len(b.Arrivals)),
		Ready:   make([][]*Call, len(b.Lanes)),
	}
}

// Line is the unfinished calls of an object.
type Line struct{ Length, LastPosition int64 }

// Result is what becomes of a batch.
type Result struct {
	Applied  []bool    // for each change
	Verdicts []Verdict // for each arrival
	Inserts  []*Call   // the arrivals to store, some of them already running
	Claims   []*Call   // stored calls that start an attempt
	NextLane int       // whose turn is next
	Tally    Tally     // the change in the counts
}

// Verdict is what becomes of an arrival.
type Verdict struct {
	Kind VerdictKind
	Call *Call // the new call or its twin
}

type VerdictKind int

const (
	Stored VerdictKind = iota
	Repeated
	QueueFull
	LineFull
)

// Plan decides what the store is to write.
func (b *Batch) Plan(survey *Survey, sequence *Sequence, now Time) *Result {
	p := planner{
		Batch: b, now: now, sequence: sequence,
		result: &Result{Applied: survey.Applied, Verdicts: make([]Verdict, len(b.Arrivals)), Tally: Tally{}},
		lines:  make(map[string]Line, len(b.Arrivals)),
		twins:  make(map[[2]string]*Call, len(b.Arrivals)),
	}
	for i, change := range b.Changes {
		if survey.Applied[i] {
			p.count(change)
		}
	}
	if !survey.Halted {
		p.idle = b.Workers
		p.claim(survey.Ready)
	}
	for i, arrival := range b.Arrivals {
		p.result.Verdicts[i] = p.admit(arrival, survey.Lines[i], survey.Twins[i])
	}
	return p.result
}

type planner struct {
	*Batch
	now      Time
	sequence *Sequence
	result   *Result
	idle     []int64
	// The survey does not show earlier arrivals of the same batch. These do.
	lines map[string]Line
	twins map[[2]string]*Call
}

// claim deals the ready calls to the idle workers, one from each lane in turn.
func (p *planner) claim(ready [][]*Call) {
	tookSuspect := false
	for round, dealt := 0, true; dealt; round++ {
		dealt = false
		for lane, calls := range ready {
			if len(p.idle) == 0 {
				return
			}
			if round >= len(calls) || (calls[round].Suspect && tookSuspect) {
				continue
			}
			claimed := calls[round].next()
			p.assign(claimed)
			p.count(Change{calls[round], claimed})
			p.result.Claims = append(p.result.Claims, claimed)
			p.result.NextLane = lane + 1
			dealt, tookSuspect = true, tookSuspect || claimed.Suspect
		}
	}
}

func (p *planner) admit(arrival *Call, line Line, twin *Call) Verdict {
	object, onceKey := arrival.Object(), [2]string{arrival.Method, arrival.Key}
	if grown, ok := p.lines[object]; ok {
		line = grown
	}
	if twin == nil {
		twin = p.twins[onceKey]
	}
	switch {
	case twin != nil:
		return Verdict{Repeated, twin}
	case p.result.Tally[arrival.Method].Total() >= p.Room[arrival.Method]:
		return Verdict{Kind: QueueFull}
	case line.Length >= MaxLine:
		return Verdict{Kind: LineFull}
	}

	call := arrival.next()
	call.Seq = p.sequence.next(p.now)
	call.ID, call.State, call.Position = newID(call.Seq), Queued, line.LastPosition+1
	if line.Length == 0 {
		call.Due = p.now
		// Workers are left only if no stored call was ready, so nothing is ahead.
		if len(p.idle) > 0 {
			p.assign(call)
		}
	}
	if call.Keyed {
		p.lines[object] = Line{line.Length + 1, call.Position}
	}
	if call.Once {
		p.twins[onceKey] = call
	}
	p.result.Tally.Add(call.Method, call.State, 1)
	p.result.Inserts = append(p.result.Inserts, call)
	return Verdict{Stored, call}
}

func (p *planner) assign(call *Call) {
	call.start(p.Claimant, p.idle[0], p.now)
	p.idle = p.idle[1:]
}

func (p *planner) count(change Change) {
	p.result.Tally.Add(change.Old.Method, change.Old.State, -1)
	p.result.Tally.Add(change.New.Method, change.New.State, 1)
}
