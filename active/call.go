package active

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

// State is where a call stands. Unlike a ticket's, it tells two ways to fail apart.
type State int

// The states of a call. The last four are final.
const (
	Queued    = State(call.Queued)
	Running   = State(call.Running)
	Retrying  = State(call.Retrying)
	Succeeded = State(call.Succeeded)
	Rejected  = State(call.Rejected)  // its handler failed it for good
	Exhausted = State(call.Exhausted) // its attempts ran out
	Cancelled = State(call.Cancelled)
)

// String returns the name of the state's constant.
func (s State) String() string {
	if s < Queued || s > Cancelled {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{"Queued", "Running", "Retrying", "Succeeded", "Rejected", "Exhausted", "Cancelled"}[s-Queued]
}

// Call is a stored call, as a servant reads it. The calls of a once method stay
// for ever, so they can be the servant's only record.
type Call struct {
	State State
	// Ticket shares the bytes of its result with other readers, so do not change those.
	Ticket *activev1.Ticket
	// WorkID is as in [Attempt].
	WorkID string
	// Reason says why the call has failed for good or, while it is unfinished, why it last failed.
	Reason string
	// Request is nil if this program cannot decode it.
	Request proto.Message
	// Amendments counts the times that [Runtime.Amend] has replaced the request.
	Amendments int
	// Erased is set once [Runtime.Erase] or a retention has erased the call.
	Erased bool
	// Backend names the backend that the call is at, or was last at.
	Backend string
	// Steps is nil if the call has none.
	Steps *Steps
}

// Query selects calls. Fields that are set must all match.
type Query struct {
	Method string // the full gRPC name
	Group  string
	// Person is matched in any letter case; see [Fields].
	Person string
	// Backend selects the unfinished calls that are at it.
	Backend string
	States  []State
	// WaitingFor selects the calls that are scheduled, retrying or awaiting a later answer.
	WaitingFor activev1.Wait
	// Until, if not nil, leaves out the calls accepted at that time or later.
	Until *timestamppb.Timestamp
	// FinishedSince and FinishedUntil select a once method's calls that finished at
	// or after the one, and before the other. Either may be nil.
	FinishedSince, FinishedUntil *timestamppb.Timestamp
}

// waitingStates holds the waits that are stored, and so can be listed. The others are worked out when a call is read.
var waitingStates = map[activev1.Wait]call.State{
	activev1.Wait_WAIT_START_TIME: call.Scheduled,
	activev1.Wait_WAIT_RETRY:      call.Retrying,
	activev1.Wait_WAIT_CALLBACK:   call.Awaiting,
}

// Find returns the call of a once method with a key, or NOT_FOUND. Like those
// of the runtime's other operations on calls, its errors are fit to return from an RPC.
func (r *Runtime) Find(ctx context.Context, method, key string) (Call, error) {
	if err := checkName("key", key); err != nil {
		return Call{}, err
	}
	c, err := r.store.Get(ctx, call.Name{Method: method, Key: key})
	return r.reply(ctx, c, unlessHidden(ctx, c, err))
}

// List returns a page of calls, newest first, and the token of the next page if
// there is one.
func (r *Runtime) List(ctx context.Context, query Query, page Page) (calls []Call, next string, err error) {
	filter := store.Filter{Method: query.Method, Group: query.Group, Person: foldCase(query.Person), Backend: query.Backend}
	var until call.Time
	if err := cmp.Or(
		checkName("person", query.Person),
		checkName("backend", query.Backend),
		readBound(&until, "until", query.Until),
		readBound(&filter.FinishedSince, "finished_since", query.FinishedSince),
		readBound(&filter.FinishedUntil, "finished_until", query.FinishedUntil),
	); err != nil {
		return nil, "", err
	}
	filter.Before = call.FirstSeq(until)
	if len(query.States) > 0 {
		if filter.States = storedStates(func(state State) bool { return slices.Contains(query.States, state) }); filter.States == nil {
			return nil, "", nil
		}
	}
	if query.WaitingFor != activev1.Wait_WAIT_UNSPECIFIED {
		state, listed := waitingStates[query.WaitingFor]
		if !listed {
			return nil, "", fault.Field("waiting_for", "must be WAIT_START_TIME, WAIT_RETRY or WAIT_CALLBACK")
		}
		if filter.States != nil && !slices.Contains(filter.States, state) {
			return nil, "", nil
		}
		filter.States = []call.State{state}
	}
	stored, next, err := r.list(ctx, filter, page)
	for _, c := range stored {
		calls = append(calls, r.callOf(ctx, c))
	}
	return calls, next, err
}

// reply returns a call, or an error, as a servant sees it.
func (r *Runtime) reply(ctx context.Context, c *call.Call, err error) (Call, error) {
	if err != nil {
		return Call{}, r.rpcError(ctx, err)
	}
	return r.callOf(ctx, c), nil
}

func (r *Runtime) callOf(ctx context.Context, stored *call.Call) Call {
	c := Call{State: stateOf(stored.State), Ticket: r.ticketOf(ctx, stored), Amendments: int(stored.Amendments), Erased: stored.Erased}
	c.WorkID, c.Reason, c.Backend = stored.WorkID(r.identity()), stored.Reason(), stored.Backend
	c.Steps = stepsOf(stored, r.identity())
	if m := r.methods[stored.Method]; m != nil {
		c.Request = m.decode(stored.Request)
	}
	return c
}
