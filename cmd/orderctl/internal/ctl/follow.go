package ctl

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func anyFuture(a app, ticketID string) *client.Future[proto.Message] {
	return client.Follow[proto.Message](a.Client, ticketID)
}

// follow passes each change of a call to tell, and returns the final one.
func follow[T proto.Message](ctx context.Context, future *client.Future[T], tell func(*activev1.Ticket)) (last client.Update[T], err error) {
	for last, err = range future.Updates(ctx) {
		if err == nil {
			tell(last.Ticket)
		}
	}
	return last, err
}

// progressOf narrates a call on stderr while people wait for it. How it ended
// is left to the command's result.
func (c *console) progressOf(subject string) func(*activev1.Ticket) {
	story := narrator{say: c.note, subject: subject + ": "}
	return func(ticket *activev1.Ticket) {
		if !c.json && ticket.GetFinishTime() == nil {
			story.tell(ticket)
		}
	}
}

// A narrator turns the snapshots of one ticket into a line for each event.
type narrator struct {
	say     func(format string, args ...any)
	subject string

	toldAttempt int32 // The last attempt whose end was told.
	toldState   string
}

func (n *narrator) tell(ticket *activev1.Ticket) {
	state, wait := enumText(ticket.GetState()), ticket.GetWaitingFor()
	for _, attempt := range ticket.GetAttempts() {
		where := fmt.Sprintf("worker %d of %s", attempt.GetWorker(), attempt.GetNode())
		switch open := attempt.GetOutcome() == activev1.Outcome_OUTCOME_UNSPECIFIED; {
		case open && wait == activev1.Wait_WAIT_CALLBACK:
			state = withDetail(fmt.Sprintf("attempt %s waiting for %s", attemptName(attempt), waitingFor(wait)), ticket.GetProgress())
		case open:
			state = withDetail(fmt.Sprintf("attempt %s running on %s", attemptName(attempt), where), ticket.GetProgress())
		case attempt.GetNumber() > n.toldAttempt:
			n.toldAttempt = attempt.GetNumber()
			ending := enumText(attempt.GetOutcome())
			if attempt.GetOutcome() == activev1.Outcome_OUTCOME_ERROR {
				ending = "failed"
			}
			event := fmt.Sprintf("attempt %s %s on %s", attemptName(attempt), ending, where)
			n.line(attempt.GetEndTime().AsTime(), withDetail(event, attempt.GetFailure().GetMessage()))
		}
	}
	if ticket.GetState() == activev1.State_STATE_RETRYING {
		state += " at " + localTime(ticket.GetRetryTime())
	}
	// The lines above have already told of a retry and of a callback.
	if why := waitingFor(wait); why != "" && wait != activev1.Wait_WAIT_RETRY && wait != activev1.Wait_WAIT_CALLBACK {
		state += ", waiting for " + why
	}
	if ticket.GetCancelRequested() && ticket.GetFinishTime() == nil {
		state += " (asked to stop)"
	}
	if state == n.toldState {
		return
	}
	n.toldState = state
	if finish := ticket.GetFinishTime(); finish != nil {
		n.line(finish.AsTime(), state)
	} else {
		n.line(time.Now(), state)
	}
}

func (n *narrator) line(at time.Time, event string) {
	n.say("%s  %s%s", at.Local().Format(time.TimeOnly), n.subject, event)
}

func withDetail(event, detail string) string {
	if detail == "" {
		return event
	}
	return event + ": " + detail
}
