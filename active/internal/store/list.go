package store

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/orderd/orderd/active/internal/call"
)

// MaxPageBytes is well under the 4 MiB that gRPC clients accept, since a page is held several times over while it is encoded.
const MaxPageBytes = 1 << 20

// Filter selects calls. Fields that are set must all match.
type Filter struct {
	Method, Key, Group string
	Person             string
	Backend            string // Only unfinished calls are at one.
	States             []call.State
	Since              call.Time
	Before             int64 // A sequence number.
	// FinishedSince and FinishedUntil are for the calls of a once method.
	FinishedSince, FinishedUntil call.Time
	Limit                        int
}

// Parts splits the filter into those whose lists, one after the other, are its list.
//
// Lists are in order of acceptance, which no index by finish time can give. But most
// calls that finish in a period were also accepted in it, and those are found as by
// Since. Only the few from before it need that index, and a sort. So do those whose
// sequence numbers lie after it, because the clock had stepped back: without them,
// consecutive periods would miss some calls altogether. A period without a beginning
// does leave those out, since looking for them would read all of history.
func (f Filter) Parts() (parts []Filter) {
	if f.Before == 0 {
		f.Before = math.MaxInt64
	}
	if f.Backend != "" {
		if f.States = f.statesIf(false); len(f.States) == 0 {
			return nil
		}
	}
	if f.FinishedSince == 0 && f.FinishedUntil == 0 {
		return []Filter{f}
	}
	if f.FinishedUntil != 0 && f.FinishedUntil <= f.FinishedSince {
		return nil
	}
	if f.States = f.statesIf(true); len(f.States) == 0 {
		return nil
	}
	later, within, earlier := f, f, f
	later.Since, within.Since = max(f.Since, f.FinishedUntil), max(f.Since, f.FinishedSince)
	earlier.Before = min(f.Before, call.FirstSeq(f.FinishedSince))
	if f.FinishedUntil != 0 {
		within.Before = min(f.Before, call.FirstSeq(f.FinishedUntil))
	}
	if f.FinishedSince == 0 || f.FinishedUntil == 0 {
		later.Before = 0
	}
	for _, part := range []Filter{later, within, earlier} {
		if call.FirstSeq(part.Since) < part.Before {
			parts = append(parts, part)
		}
	}
	return parts
}

// statesIf returns the states that the filter allows, and that are final or are not.
func (f Filter) statesIf(final bool) []call.State {
	if f.States == nil {
		f.States = call.States
	}
	return slices.DeleteFunc(slices.Clone(f.States), func(state call.State) bool { return state.Final() != final })
}

// Page is a run of calls, newest first.
type Page struct {
	Calls []*call.Call
	More  bool
	bytes int
}

// Add appends a call, or notes that there are more and returns false.
func (p *Page) Add(c *call.Call, limit int) bool {
	p.bytes += c.Size()
	p.More = len(p.Calls) == limit || (len(p.Calls) > 0 && p.bytes > MaxPageBytes)
	if !p.More {
		p.Calls = append(p.Calls, c)
	}
	return !p.More
}

// Index names an index that both databases keep. Each ends in the sequence number.
type Index int

const (
	BySeq     Index = iota
	ByKey           // key, once
	ByGroup         // grp
	ByPerson        // person
	ByState         // state, method
	ByBackend       // method, backend, state; it holds the unfinished calls that are not Running
	ByFinish        // SkipRetention, finished; it is the one that is not in list order
)

// Scan is one backward walk along an index.
type Scan struct {
	Index Index
	// These two are set for a walk ByState or ByBackend.
	Method string
	State  call.State
	Where  string
}

// Scans turns one of a filter's Parts into index walks whose merged results are the list.
// Each walk is in list order and can stop after a page, so that the cost of one
// filter does not depend on the size of the store. Of a group and a state, one is
// walked and the other tested. The conditions refer to args as $1, $2….
func (f Filter) Scans(tally call.Tally) (scans []Scan, args []any) {
	arg := func(value any) string {
		args = append(args, value)
		return "$" + strconv.Itoa(len(args))
	}
	where := fmt.Sprintf("seq >= %s AND seq < %s", arg(call.FirstSeq(f.Since)), arg(f.Before))
	for _, test := range []struct{ column, value string }{{"key", f.Key}, {"grp", f.Group}, {"person", f.Person}, {"backend", f.Backend}} {
		if test.value != "" {
			where += " AND " + test.column + " = " + arg(test.value)
		}
	}
	if f.FinishedSince != 0 {
		where += " AND finished >= " + arg(int64(f.FinishedSince))
	}
	if f.FinishedUntil != 0 {
		where += " AND finished < " + arg(int64(f.FinishedUntil))
	}

	index := f.index(tally)
	if index == ByState {
		states, methods := f.States, slices.Sorted(maps.Keys(tally.ByMethod()))
		if states == nil {
			states = call.States
		}
		if f.Method != "" {
			methods = []string{f.Method}
		}
		for _, method := range methods {
			ofMethod := where + " AND method = " + arg(method)
			for _, state := range states {
				scan := Scan{ByState, method, state, fmt.Sprintf("%s AND state = %d", ofMethod, state)}
				if f.Backend != "" && state != call.Running {
					scan.Index = ByBackend
				}
				scans = append(scans, scan)
			}
		}
		return scans, args
	}

	if f.Method != "" {
		where += " AND method = " + arg(f.Method)
	}
	if f.States != nil {
		numbers := make([]string, len(f.States))
		for i, state := range f.States {
			numbers[i] = strconv.Itoa(int(state))
		}
		where += " AND state IN (" + strings.Join(numbers, ", ") + ")"
	}
	if index == ByKey {
		return []Scan{{Index: ByKey, Where: where + " AND once = true"}, {Index: ByKey, Where: where + " AND once = false"}}, args
	}
	return []Scan{{Index: index, Where: where}}, args
}

// index picks the filter that is likely to match least.
func (f Filter) index(tally call.Tally) Index {
	const longBacklog = 2000
	var backlog int64
	for at, counts := range tally {
		if f.Backend == "" || f.Backend == at.Name {
			backlog += counts.Total() - counts.Running
		}
	}
	waiting := slices.ContainsFunc(f.States, func(state call.State) bool { return !state.Final() && state != call.Running })
	commonState := f.States == nil || slices.Contains(f.States, call.Succeeded) || (waiting && backlog > longBacklog)
	switch {
	case f.Person != "":
		return ByPerson
	case f.Key != "":
		return ByKey
	case f.FinishedSince != 0 && (f.Since < f.FinishedSince || (f.FinishedUntil != 0 && f.Since >= f.FinishedUntil)):
		return ByFinish
	case f.Group != "" && commonState:
		return ByGroup
	case f.States != nil || f.Method != "":
		return ByState
	default:
		return BySeq
	}
}
