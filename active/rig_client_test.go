package active

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	queued    = activev1.State_STATE_QUEUED
	running   = activev1.State_STATE_RUNNING
	retrying  = activev1.State_STATE_RETRYING
	succeeded = activev1.State_STATE_SUCCEEDED
	failed    = activev1.State_STATE_FAILED
	cancelled = activev1.State_STATE_CANCELLED
)

// submit calls an active method, and returns the ticket id from the header.
func submit[Reply any](r *rig, method func(context.Context, *jobsv1.Job, ...grpc.CallOption) (Reply, error), job *jobsv1.Job) string {
	r.t.Helper()
	var header metadata.MD
	_, err := method(r.ctx, job, grpc.Header(&header))
	r.check(err)
	if len(header["ticket-id"]) != 1 {
		r.t.Fatalf("the header is %v, want one ticket-id", header)
	}
	return header["ticket-id"][0]
}

// run submits a Run call to an object.
func (r *rig) run(key string) string {
	r.t.Helper()
	return submit(r, r.jobs.Run, &jobsv1.Job{Key: key})
}

// flood submits many Run calls side by side, and returns their ticket ids.
func (r *rig) flood(count int, job func(i int) *jobsv1.Job) []string {
	ids := make([]string, count)
	var callers sync.WaitGroup
	for i := range count {
		callers.Go(func() {
			ticket, err := r.jobs.Run(r.ctx, job(i))
			if ids[i] = ticket.GetId(); err != nil {
				r.t.Errorf("call %d: %v", i, err)
			}
		})
	}
	callers.Wait()
	return ids
}

func distinctKeys(i int) *jobsv1.Job { return &jobsv1.Job{Key: strconv.Itoa(i)} }

// list returns the ticket ids on one page.
func (r *rig) list(request *activev1.ListTicketsRequest) (ids []string) {
	r.t.Helper()
	page, err := r.tickets.ListTickets(r.ctx, request)
	r.check(err)
	for _, ticket := range page.GetTickets() {
		ids = append(ids, ticket.GetId())
	}
	return ids
}

func (r *rig) get(id string) *activev1.Ticket {
	r.t.Helper()
	ticket, err := r.tickets.GetTicket(r.ctx, &activev1.GetTicketRequest{Id: id})
	r.check(err)
	return ticket
}

func (r *rig) cancel(id string) *activev1.Ticket {
	r.t.Helper()
	ticket, err := r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
	r.check(err)
	return ticket
}

func (r *rig) retry(id string) *activev1.Ticket {
	r.t.Helper()
	ticket, err := r.tickets.RetryTicket(r.ctx, &activev1.RetryTicketRequest{Id: id, Force: true})
	r.check(err)
	return ticket
}

func (r *rig) pause() {
	r.t.Helper()
	_, err := r.pool.PausePool(r.ctx, &activev1.PausePoolRequest{})
	r.check(err)
}

func (r *rig) resume() {
	r.t.Helper()
	_, err := r.pool.ResumePool(r.ctx, &activev1.ResumePoolRequest{})
	r.check(err)
}

func (r *rig) describe() *activev1.Pool {
	r.t.Helper()
	pool, err := r.pool.GetPool(r.ctx, &activev1.GetPoolRequest{})
	r.check(err)
	return pool
}

// backend describes one of RunOnce's backends.
func (r *rig) backend(name string) *activev1.Backend {
	r.t.Helper()
	for _, b := range r.describe().GetBackends() {
		if b.GetMethod() == onceMethod && b.GetName() == name {
			return b
		}
	}
	return nil
}

// await watches a ticket until it is in a state.
func (r *rig) await(id string, state activev1.State) *activev1.Ticket {
	r.t.Helper()
	return r.awaitThat(id, state.String(), func(ticket *activev1.Ticket) bool { return ticket.GetState() == state })
}

// awaitThat watches a ticket until it is as wanted.
func (r *rig) awaitThat(id, wanted string, is func(*activev1.Ticket) bool) (last *activev1.Ticket) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	stream, err := r.tickets.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: id})
	r.check(err)
	for last == nil || !is(last) {
		ticket, err := stream.Recv()
		if err != nil {
			r.t.Fatalf("the watch ended with %v before the ticket was %s: {%v}", err, wanted, last)
		}
		last = ticket
	}
	return last
}

func wantEqual[T comparable](t tester, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantSlice[T comparable](t tester, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// wantOutcomes compares a ticket's attempts with a list such as "error lost succeeded".
func wantOutcomes(t tester, ticket *activev1.Ticket, want string) {
	t.Helper()
	wantSlice(t, "outcomes", outcomesOf(ticket), strings.Fields(want)...)
}

func outcomesOf(ticket *activev1.Ticket) (outcomes []string) {
	for _, attempt := range ticket.GetAttempts() {
		outcomes = append(outcomes, strings.ToLower(strings.TrimPrefix(attempt.GetOutcome().String(), "OUTCOME_")))
	}
	return outcomes
}

// wantError checks an error's code and the reason in its ErrorInfo.
func wantError(t tester, err error, code codes.Code, reason string) {
	t.Helper()
	if got := detailOf[*errdetails.ErrorInfo](err).GetReason(); status.Code(err) != code || got != reason {
		t.Fatalf("got %v with reason %q, want %v with reason %q", err, got, code, reason)
	}
}

// wantBadField checks that an error blames one field.
func wantBadField(t tester, err error, field string) {
	t.Helper()
	wantError(t, err, codes.InvalidArgument, "INVALID_FIELD")
	if blamed := detailOf[*errdetails.BadRequest](err).GetFieldViolations(); len(blamed) != 1 || blamed[0].GetField() != field {
		t.Fatalf("%v blames %v, want %s", err, blamed, field)
	}
}

func wantMention(t tester, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("want %q in: %s", word, text)
		}
	}
}

func detailOf[Detail any](err error) (none Detail) {
	for _, detail := range status.Convert(err).Details() {
		if found, ok := detail.(Detail); ok {
			return found
		}
	}
	return none
}

func resultOf(ticket *activev1.Ticket) string {
	var result wrapperspb.StringValue
	_ = ticket.GetResult().UnmarshalTo(&result) // no result reads as empty
	return result.GetValue()
}
