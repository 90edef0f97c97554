package active

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/feed"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

var ticketStates = map[State]activev1.State{
	Queued:    activev1.State_STATE_QUEUED,
	Running:   activev1.State_STATE_RUNNING,
	Retrying:  activev1.State_STATE_RETRYING,
	Succeeded: activev1.State_STATE_SUCCEEDED,
	Rejected:  activev1.State_STATE_FAILED,
	Exhausted: activev1.State_STATE_FAILED,
	Cancelled: activev1.State_STATE_CANCELLED,
}

var eventTypes = map[State]activev1.EventType{
	Succeeded: activev1.EventType_EVENT_TYPE_SUCCEEDED,
	Rejected:  activev1.EventType_EVENT_TYPE_REJECTED,
	Exhausted: activev1.EventType_EVENT_TYPE_FAILED,
	Cancelled: activev1.EventType_EVENT_TYPE_CANCELLED,
	Queued:    activev1.EventType_EVENT_TYPE_REOPENED,
}

// stateOf hides the stored states that callers see only in waiting_for.
// Released clients would not know whether a new state is final.
func stateOf(stored call.State) State {
	switch stored {
	case call.Scheduled:
		return Queued
	case call.Awaiting, call.Held:
		return Running
	default:
		return State(stored)
	}
}

// storedStates returns the stored states that callers see as one that matches, or nil.
func storedStates(matches func(State) bool) (states []call.State) {
	for _, stored := range call.States {
		if matches(stateOf(stored)) {
			states = append(states, stored)
		}
	}
	return states
}

// ticketOf returns a call as the caller in ctx may see it. Other goroutines read the call, so the
// ticket shares only the bytes of its result: a copy for each of many watchers would take too much memory.
func (r *Runtime) ticketOf(ctx context.Context, c *call.Call) *activev1.Ticket {
	ticket := &activev1.Ticket{
		Id:              c.ID,
		Method:          c.Method,
		Key:             c.Key,
		Group:           c.Group,
		State:           ticketStates[stateOf(c.State)],
		WaitingFor:      r.waitOf(c),
		Revision:        c.Revision,
		Failure:         proto.CloneOf(c.Failure),
		Progress:        c.Progress,
		AttemptCount:    c.Attempts,
		CreateTime:      timestampOf(c.AcceptTime()),
		FinishTime:      timestampOf(c.Finished),
		CancelRequested: c.CancelRequested,
	}
	if c.Result != nil {
		ticket.Result = &anypb.Any{TypeUrl: c.Result.GetTypeUrl(), Value: slices.Clip(c.Result.GetValue())}
	}
	if c.State == call.Retrying {
		ticket.RetryTime = timestampOf(c.Due)
	}
	if c.State == call.Awaiting {
		ticket.StallTime = timestampOf(c.Heard.Add(c.CallbackTimeout))
	}
	if r.settings.Load().Subscribers[c.Method] != "" {
		event, _ := feed.EventOf(c) // The ticket of a damaged one is still worth showing.
		ticket.EventType, ticket.EventTime = eventTypes[stateOf(event.State)], timestampOf(event.Time)
	}
	for _, attempt := range c.History {
		if attempt = proto.CloneOf(attempt); restricted(ctx) {
			attempt.Stack = ""
		}
		ticket.Attempts = append(ticket.Attempts, attempt)
	}
	return ticket
}

func (r *Runtime) waitOf(c *call.Call) activev1.Wait {
	switch {
	case c.State == call.Awaiting:
		return activev1.Wait_WAIT_CALLBACK
	case c.State.InAttempt() || c.State.Final():
		return activev1.Wait_WAIT_UNSPECIFIED
	case c.State == call.Scheduled:
		return activev1.Wait_WAIT_START_TIME
	case c.Due == 0:
		return activev1.Wait_WAIT_EARLIER_CALL
	case c.Resting(r.store.Now()):
		return activev1.Wait_WAIT_RETRY
	default:
		return r.runner.Holding(c, r.settings.Load())
	}
}

func timestampOf(t call.Time) *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(t.Std())
}
