package ctl

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func wantTable(t *testing.T, rows table, want string) {
	t.Helper()
	var got strings.Builder
	if (&console{stdout: &got}).printTable(rows); "\n"+got.String() != want {
		t.Errorf("got:\n%swant:%s", &got, want)
	}
}

func TestAnOrderShowsItsSteps(t *testing.T) {
	order := &ordersv1.OrderDetails{Step: "charge", Undoing: true, WaitingFor: activev1.Wait_WAIT_RETRY, Steps: []*ordersv1.Step{
		{Name: "charge", Backend: "payments", State: ordersv1.StepState_STEP_STATE_UNDOING, Receipt: "ch_1\nship  done", Reason: "503"},
		{Name: "reserve", Backend: "stock", State: ordersv1.StepState_STEP_STATE_UNDONE, UndoReceipt: "freed"},
		{Name: "ship", State: ordersv1.StepState_STEP_STATE_PENDING},
	}}
	wantTable(t, stepTable(order), `
STEP     BACKEND   STATE    SINCE  ANSWER
charge   payments  undoing         receipt:  ch_1
                                             ship  done
                                   reason:   503
reserve  stock     undone          undone:   freed
ship               pending
`)
	if got, want := whereAndWhy(order), "undoing charge: waiting for its next attempt"; got != want {
		t.Errorf("a list says %q, want %q", got, want)
	}
}

func TestThePoolShowsEachBackend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ago := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(-d)) }
		wantTable(t, backendTable(&activev1.Pool{
			Limits: []*activev1.Limit{
				{Method: orderMethod, Backend: "stock", Paused: true},
				{Method: lookupMethod, Scope: &activev1.Limit_Group{Group: "a"}, Paused: true},
			},
			Backends: []*activev1.Backend{
				{Method: orderMethod, Name: "payments", Queued: 1, Running: 2, Retrying: 3, Scheduled: 4, Awaiting: 5, OldestTime: ago(time.Minute), Errors: 6, AnswerTime: ago(time.Second), Paced: true},
				{Method: orderMethod, Name: "stock"},
				{Method: orderMethod, Name: "old", Unknown: true},
				{Method: lookupMethod, Name: "default"},
			},
		}), `
BACKEND    QUEUED  RUNNING  RETRYING  SCHEDULED  AWAITING  OLDEST WAIT  ERRORS  LAST ANSWER  PACE
payments   1       2        3         4          5         1m0s         6       1s           slowed down
stock      0       0        0         0          0         -            0       -            paused
old        0       0        0         0          0         -            0       -            not configured on this replica
(lookups)  0       0        0         0          0         -            0       -            normal
`)
	})
}

func TestListsShowTheBackendsOwnWords(t *testing.T) {
	const failure = "the webhook answered 500 Internal Server Error: the ledger is locked"
	ticket := &activev1.Ticket{Failure: &activev1.Failure{Message: failure}, Attempts: []*activev1.Attempt{{Failure: &activev1.Failure{Message: failure}}}}
	for _, row := range [][]string{orderRow(&ordersv1.OrderDetails{Reason: failure}), ticketRow(ticket), notificationRow(ticket)} {
		if got, want := row[len(row)-1], "the ledger is locked (500 Internal Server Error)"; got != want {
			t.Errorf("a list says %q, want %q", got, want)
		}
	}
}

func TestAListHasRoomForTheCauseAtTheEndOfAFailure(t *testing.T) {
	const failure = "the webhook could not be reached: dial tcp 10.20.30.40:8443: connect: connection refused"
	if got := whereAndWhy(&ordersv1.OrderDetails{Reason: failure}); got != failure {
		t.Errorf("a list says %q", got)
	}
}

func TestATicketThatAwaitsACallbackSaysUntilWhen(t *testing.T) {
	var got strings.Builder
	ticket := &activev1.Ticket{WaitingFor: activev1.Wait_WAIT_CALLBACK, StallTime: timestamppb.Now()}
	if err := (&console{stdout: &got}).showTicket(ticket, nil); err != nil || !strings.Contains(got.String(), localTime(ticket.GetStallTime())) {
		t.Errorf("got %v and:\n%s", err, &got)
	}
}
