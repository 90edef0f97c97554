package store

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// State is where a call stands. The numbers are stored, and SQL relies on them.
type State int16

const (
	Queued State = iota + 1
	Running
	Retrying
	Succeeded
	Rejected  // its handler failed it for good
	Exhausted // its attempts ran out
	Cancelled
)

// Final reports whether only a manual retry changes the state.
func (s State) Final() bool { return s >= Succeeded }

// Call is one revision of a stored call. It is never changed once it is shared.
type Call struct {
	Seq     int64
	ID      string
	Method  string
	Keyed   bool // false if the method has no key, and so the call no line
	Key     string
	Group   string
	Once    bool
	Request []byte
	Trace   string // the caller's span

	State    State
	Revision int64
	Attempts int32  // started
	Spent    int32  // of the budget, which a release refunds and a manual retry renews
	Position int64  // in its object's line; the store's to assign
	Due      Time   // when it can be claimed; zero if it runs, has finished or is behind another
	Suspect  bool   // of killing processes: its last two attempts were lost
	Owner    string // the process that runs it
	Finished Time

	Detail
	damagedBytes int // of a stored detail that could not be read
}

// Detail is the part of a call that no query looks into.
type Detail struct {
	Result          *anypb.Any
	Failure         *activev1.Failure
	Progress        string
	History         []*activev1.Attempt
	CancelRequested bool
}

// Object names the call's line: its service and key. It is empty without a key.
func (c *Call) Object() string {
	if !c.Keyed {
		return ""
	}
	return c.Method[:strings.LastIndexByte(c.Method, '/')+1] + c.Key
}

// Worker returns the number of the last attempt's worker.
func (c *Call) Worker() int64 {
	if len(c.History) == 0 { // it is damaged
		return 0
	}
	return c.History[len(c.History)-1].GetWorker()
}

// Encode returns the stored form: a Ticket with only these fields, whose
// compatibility the contract already guards.
func (d Detail) Encode() []byte {
	// Marshal fails only on invalid UTF-8, and text is cleaned before it gets here.
	encoded, _ := proto.Marshal(&activev1.Ticket{
		Result: d.Result, Failure: d.Failure, Progress: d.Progress, Attempts: d.History, CancelRequested: d.CancelRequested,
	})
	return encoded
}

// Columns is the order in which ScanCall reads a row.
const Columns = `seq, id, method, keyed, key, grp, once, request, trace,
	state, revision, attempts, spent, position, due, suspect, owner, finished, detail`

// ScanCall reads a row of Columns.
func ScanCall(row interface{ Scan(...any) error }) (*Call, error) {
	var c Call
	var detail []byte
	if err := row.Scan(&c.Seq, &c.ID, &c.Method, &c.Keyed, &c.Key, &c.Group, &c.Once, &c.Request, &c.Trace,
		&c.State, &c.Revision, &c.Attempts, &c.Spent, &c.Position, &c.Due, &c.Suspect, &c.Owner, &c.Finished, &detail); err != nil {
		return nil, err
	}
	var t activev1.Ticket
	if err := proto.Unmarshal(detail, &t); err != nil {
		// The columns are enough to go on, and one damaged row must not stop a claim or a list.
		c.Progress = "the stored history of this call is damaged"
		c.damagedBytes = len(detail)
		return &c, nil
	}
	c.Detail = Detail{t.GetResult(), t.GetFailure(), t.GetProgress(), t.GetAttempts(), t.GetCancelRequested()}
	return &c, nil
}

// Size is an upper bound on the bytes of the call in a reply, a batch or a row.
// PostgreSQL cuts a page by its rows, and Page.Add must find it full no later.
func (c *Call) Size() int {
	const framing = 256
	size := framing + len(c.Method) + len(c.Key) + len(c.Group) + len(c.Request) + len(c.Progress) +
		proto.Size(c.Result) + proto.Size(c.Failure) + c.damagedBytes
	for _, attempt := range c.History {
		size += proto.Size(attempt)
	}
	return size
}
