package active

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

var (
	errPassing = errors.New("try again")
	errFinal   = status.Error(codes.FailedPrecondition, "never")
)

// servant hands every active call to its rig.
type servant struct {
	jobsv1.UnimplementedJobServiceServer
	rig *rig
}

func (*servant) Validate(_ context.Context, _ string, request proto.Message) error {
	job := request.(*jobsv1.Job)
	job.Owner = strings.ToLower(job.GetOwner())
	switch job.GetName() {
	case "invalid":
		return errors.New("the name is invalid")
	case "forbidden":
		return status.Error(codes.PermissionDenied, "the name is forbidden")
	}
	return nil
}

func (s *servant) Run(ctx context.Context, job *jobsv1.Job) (*activev1.Ticket, error) {
	return nil, s.rig.serve(ctx, job)
}

func (s *servant) RunOnce(ctx context.Context, job *jobsv1.Job) (*emptypb.Empty, error) {
	return nil, s.rig.serve(ctx, job)
}

func (s *servant) RunUnordered(ctx context.Context, job *jobsv1.Job) (*emptypb.Empty, error) {
	return nil, s.rig.serve(ctx, job)
}

func (s *servant) RunWatched(ctx context.Context, job *jobsv1.Job) (*activev1.Ticket, error) {
	return nil, s.rig.serve(ctx, job)
}

func (s *servant) RunBriefly(ctx context.Context, job *jobsv1.Job) (*activev1.Ticket, error) {
	return nil, s.rig.serve(ctx, job)
}

func (*servant) Echo(_ context.Context, job *jobsv1.Job) (*jobsv1.Job, error) { return job, nil }

// deaf is the name of a job whose handler ignores its context.
const deaf = "deaf"

// handler is a running handler that waits for the test to say how it ends, or
// for its context to end.
type handler struct {
	Attempt
	ctx    context.Context
	job    *jobsv1.Job
	event  Event // It is set if the handler is the subscriber's.
	ending chan func() error
}

func (r *rig) serve(ctx context.Context, job *jobsv1.Job) error {
	if r.handle != nil {
		return r.handle(ctx, job)
	}
	return r.steer(ctx, &handler{job: job})
}

const subscriberMethod = "/jobs.v1.Mail/Send"

// subscribed gives the rig a subscriber to the events of RunOnce. With a nil
// deliver, the test steers each of its handlers.
func subscribed(deliver func(context.Context, Event) error) option {
	return func(s *setup) { s.subscribed, s.deliver = true, deliver }
}

// relaying gives the rig that subscriber, but no way to deliver.
func relaying(s *setup) { s.relaying = true }

func (r *rig) serveEvent(ctx context.Context, event Event) error {
	if r.deliver != nil {
		return r.deliver(ctx, event)
	}
	return r.steer(ctx, &handler{event: event})
}

func (r *rig) steer(ctx context.Context, h *handler) error {
	h.Attempt, h.ctx, h.ending = Current(ctx), ctx, make(chan func() error, 1)
	r.handlers <- h
	interrupted := ctx.Done()
	if h.job.GetName() == deaf {
		interrupted = r.ctx.Done()
	}
	select {
	case end := <-h.ending:
		return end()
	case <-interrupted:
		return ctx.Err()
	}
}

// succeed ends the handler with a result. An empty one is none.
func (h *handler) succeed(result string) {
	h.ending <- func() error {
		if result != "" {
			SetResult(h.ctx, wrapperspb.String(result))
		}
		return nil
	}
}

func (h *handler) fail(err error) { h.ending <- func() error { return err } }

func (h *handler) panic(value string) { h.ending <- func() error { panic(value) } }

// next returns the next handler to start.
func (r *rig) next() *handler {
	r.t.Helper()
	return receive(r, r.handlers, "a handler to start")
}

// nextIs is next, for a test that knows whose turn it is.
func (r *rig) nextIs(id string) *handler {
	r.t.Helper()
	h := r.next()
	if h.TicketID != id {
		r.t.Fatalf("started %s {%v}, want %s", h.TicketID, h.job, id)
	}
	return h
}

func succeedAtOnce(context.Context, *jobsv1.Job) error { return nil }
