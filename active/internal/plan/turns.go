package plan

import (
	"iter"
	"math"

	"github.com/orderd/orderd/active/internal/call"
)

// Lane is the due calls of one backend and kind. Within a lane each group has a queue
// of its own, sorted by due time, and the groups take turns in order of name. The first queue,
// which has no name, is common to newcomers and to calls without a group. Each call in it has a turn.
type Lane struct {
	call.Backend
	Kind Kind
}

// Kind separates fresh calls by priority, and keeps those that have failed or crashed
// from holding them up. SQL relies on the numbers.
type Kind int32

const (
	High Kind = iota - 2
	Low
	Normal
	Retries
	Suspects // They run one at a time.
)

var kinds = []Kind{High, Normal, Low, Suspects, Retries}

// Retry reports whether the calls of this kind have failed or crashed.
func (k Kind) Retry() bool { return k > Normal }

// LaneOf returns the lane that a call is in while it is due.
func LaneOf(c *call.Call) Lane {
	switch {
	case c.Suspect:
		return Lane{c.At(), Suspects}
	case c.State == call.Retrying:
		return Lane{c.At(), Retries}
	default:
		return Lane{c.At(), Kind(-c.Priority)}
	}
}

// Place is how far a lane has got in its lap through the groups. The zero Place is before any lap.
//
// A lap is one pass through the groups in order of name. It serves only the groups that
// were waiting when it began. If it served newer ones too, a steady stream of new groups
// could keep it from ever reaching the rest.
type Place struct {
	From     string // Groups from this name on have yet to be served.
	LapStart call.Time
}

// LapPatience bounds the cost of skipping groups that are newer than the lap. Once a
// reading has looked at this many groups, it stops skipping and serves each further one.
const LapPatience = 256

// Turn is the calls that a reading takes from one group.
type Turn struct {
	Group  string
	NewLap bool
	Depth  int // The most calls that were to be read.
	Calls  []*call.Call
}

// Reading is what a store is to read from a lane.
type Reading struct {
	Lane
	Place
	Total int // The most calls that can start, or are worth reading.
	rooms *rooms
}

// Of returns the most calls of a group's queue that can start. Those in the common queue are of many
// groups, so one group's share does not bound them. If it did, the worker left over would end their turn.
func (r Reading) Of(group string) int {
	room := r.rooms.ofGroup(r.Lane, group)
	if group == "" && room > 0 {
		return r.Total
	}
	return room
}

// Most returns how many calls are worth reading in all. While the common queue has the turn, it probably fills
// the room by itself. Otherwise every turn is read to its depth, or the last ones would be cut short.
func (r Reading) Most() int {
	if r.From == "" && r.LapStart != 0 {
		return r.Total
	}
	return math.MaxInt
}

// Table returns Of as data: its value for most groups, and the exceptions.
func (r Reading) Table() (usual int, exceptions map[string]int) {
	usual, exceptions = r.Of("\x00"), map[string]int{} // No group has that name.
	exceptions[""] = r.Of("")
	for group := range r.rooms.special(r.Backend) {
		if room := r.Of(group); room != usual {
			exceptions[group] = room
		}
	}
	return usual, exceptions
}

// Lanes returns the lanes from which calls may start.
func (s *Snapshot) Lanes() (lanes []Lane) {
	for _, at := range s.open() {
		for _, kind := range kinds {
			lanes = append(lanes, Lane{at, kind})
		}
	}
	return lanes
}

// Readings returns what to read from some of the snapshot's lanes. The snapshot must have its meters.
func (b *Batch) Readings(snapshot *Snapshot, lanes []Lane) (readings []Reading) {
	rooms := newRooms(b, snapshot)
	for _, lane := range lanes {
		if room := rooms.ofLane(lane); room > 0 {
			readings = append(readings, Reading{lane, snapshot.Offers[lane.Backend].Places[lane.Kind], min(room, rooms.worthReading(lane)), rooms})
		}
	}
	return readings
}

// Turns picks the groups whose turn it is: those that the current lap has yet to serve,
// and then the first groups of the next lap. It divides the reading's room among them,
// and the store then reads their calls. PostgreSQL does the same in SQL, to save a round trip.
//
// The function heads yields the lane's groups from a name on, each with its earliest due
// time. So skipping a group that has no room costs one step, however many calls it has.
func (r Reading) Turns(heads func(from string) iter.Seq2[string, call.Time]) (turns []Turn) {
	walk := func(from string, newLap bool) {
		seen := 0
		for group, due := range heads(from) {
			seen++
			owed := group >= r.From && due <= r.LapStart // The old lap still owes it a turn.
			served := owed || seen > LapPatience
			if newLap {
				served = !owed
			}
			if served && r.Of(group) > 0 {
				turns = append(turns, Turn{Group: group, NewLap: newLap})
			}
			if len(turns) == r.Total {
				return
			}
		}
	}
	if r.LapStart != 0 {
		walk(r.From, false)
	}
	if len(turns) < r.Total {
		walk("", true)
	}
	for i, turn := range turns {
		turns[i].Depth = min(r.Of(turn.Group), (r.Total+len(turns)-1)/len(turns))
		if turn.Group == "" {
			turns[i].Depth = r.Of("")
		}
	}
	return turns
}

// after returns the place that follows a turn.
func (p Place) after(turn Turn, now call.Time) Place {
	if turn.NewLap {
		p.LapStart = now
	}
	if p.From = turn.Group; turn.Group != "" { // The common queue keeps its turn while its first call is older than the lap.
		p.From += "\x01" // No name lies in between, since none holds a NUL.
	}
	return p
}
