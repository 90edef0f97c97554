package active

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

var ticketStates = [...]activev1.State{
	store.Queued:    activev1.State_STATE_QUEUED,
	store.Running:   activev1.State_STATE_RUNNING,
	store.Retrying:  activev1.State_STATE_RETRYING,
	store.Succeeded: activev1.State_STATE_SUCCEEDED,
	store.Rejected:  activev1.State_STATE_FAILED,
	store.Exhausted: activev1.State_STATE_FAILED,
	store.Cancelled: activev1.State_STATE_CANCELLED,
}

// storedStates is the inverse of ticketStates.
func storedStates(state activev1.State) (states []store.State) {
	for stored := store.Queued; stored <= store.Cancelled; stored++ {
		if ticketStates[stored] == state {
			states = append(states, stored)
		}
	}
	return states
}

// ticketOf returns a call as the caller in ctx may see it. The ticket shares
// nothing with the call, which other goroutines read.
func ticketOf(ctx context.Context, call *store.Call) *activev1.Ticket {
	ticket := &activev1.Ticket{
		Id:              call.ID,
		Method:          call.Method,
		Key:             call.Key,
		Group:           call.Group,
		Revision:        call.Revision,
		Result:          proto.CloneOf(call.Result),
		Failure:         proto.CloneOf(call.Failure),
		Progress:        call.Progress,
		AttemptCount:    call.Attempts,
		CreateTime:      timestampOf(store.TimeOf(call.Seq)),
		FinishTime:      timestampOf(call.Finished),
		CancelRequested: call.CancelRequested,
	}
	if call.State > 0 && int(call.State) < len(ticketStates) {
		ticket.State = ticketStates[call.State]
	}
	if call.State == store.Retrying {
		ticket.RetryTime = timestampOf(call.Due)
	}
	for _, attempt := range call.History {
		if attempt = proto.CloneOf(attempt); restricted(ctx) {
			attempt.Stack = ""
		}
		ticket.Attempts = append(ticket.Attempts, attempt)
	}
	return ticket
}

func timestampOf(t store.Time) *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(t.Std())
}
