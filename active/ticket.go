package active

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

var ticketStates = [...]activev1.State{
	call.Queued:    activev1.State_STATE_QUEUED,
	call.Running:   activev1.State_STATE_RUNNING,
	call.Retrying:  activev1.State_STATE_RETRYING,
	call.Succeeded: activev1.State_STATE_SUCCEEDED,
	call.Rejected:  activev1.State_STATE_FAILED,
	call.Exhausted: activev1.State_STATE_FAILED,
	call.Cancelled: activev1.State_STATE_CANCELLED,
}

// storedStates is the inverse of ticketStates.
func storedStates(state activev1.State) (states []call.State) {
	for stored := call.Queued; stored <= call.Cancelled; stored++ {
		if ticketStates[stored] == state {
			states = append(states, stored)
		}
	}
	return states
}

// ticketOf returns a call as the caller in ctx may see it. The ticket shares
// nothing with the call, which other goroutines read.
func ticketOf(ctx context.Context, c *call.Call) *activev1.Ticket {
	ticket := &activev1.Ticket{
		Id:              c.ID,
		Method:          c.Method,
		Key:             c.Key,
		Group:           c.Group,
		Revision:        c.Revision,
		Result:          proto.CloneOf(c.Result),
		Failure:         proto.CloneOf(c.Failure),
		Progress:        c.Progress,
		AttemptCount:    c.Attempts,
		CreateTime:      timestampOf(c.AcceptTime()),
		FinishTime:      timestampOf(c.Finished),
		CancelRequested: c.CancelRequested,
	}
	if c.State > 0 && int(c.State) < len(ticketStates) {
		ticket.State = ticketStates[c.State]
	}
	if c.State == call.Retrying {
		ticket.RetryTime = timestampOf(c.Due)
	}
	for _, attempt := range c.History {
		if attempt = proto.CloneOf(attempt); restricted(ctx) {
			attempt.Stack = ""
		}
		ticket.Attempts = append(ticket.Attempts, attempt)
	}
	return ticket
}

func timestampOf(t call.Time) *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(t.Std())
}
