package active

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

func TestCallIsAnsweredAtOnceAndResolvesLater(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Node: "north"})
		var header metadata.MD
		accepted, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: "k", Owner: "ANN", Name: "first"}, grpc.Header(&header))
		r.check(err)
		wantSlice(t, "ticket-id header", header["ticket-id"], accepted.GetId())
		if !regexp.MustCompile(`^[a-z0-9]{32}$`).MatchString(accepted.GetId()) {
			t.Errorf("the ticket id is %q", accepted.GetId())
		}
		wantEqual(t, "method", accepted.GetMethod(), jobsv1.JobService_Run_FullMethodName)
		wantEqual(t, "key", accepted.GetKey(), "k")
		wantEqual(t, "group, as the validator left it", accepted.GetGroup(), "ann")

		h := r.nextIs(accepted.GetId())
		wantEqual(t, "request", proto.Equal(h.job, &jobsv1.Job{Key: "k", Owner: "ann", Name: "first"}), true)
		wantEqual(t, "attempt", h.Number, 1)
		wantEqual(t, "accepted", h.Accepted.UTC(), accepted.GetCreateTime().AsTime())
		h.succeed("done")

		ticket := r.await(accepted.GetId(), succeeded)
		wantEqual(t, "result", resultOf(ticket), "done")
		wantEqual(t, "failure", ticket.GetFailure(), nil)
		wantOutcomes(t, ticket, "succeeded")
		attempt := ticket.GetAttempts()[0]
		wantEqual(t, "node", attempt.GetNode(), "north")
		if attempt.GetStartTime().AsTime().Before(ticket.GetCreateTime().AsTime()) ||
			attempt.GetEndTime().AsTime().Before(attempt.GetStartTime().AsTime()) ||
			ticket.GetFinishTime().AsTime().Before(attempt.GetEndTime().AsTime()) {
			t.Errorf("the times are out of order: %v", ticket)
		}
		wantEqual(t, "the same after a restart", proto.Equal(r.restart().get(ticket.GetId()), ticket), true)
	})
}

func TestCallIsNotAnsweredBeforeItsCommit(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
		if len(batch.Arrivals) > 0 {
			return nil, errors.New("password=hunter2")
		}
		return commit()
	})
	var header, trailer metadata.MD
	_, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: "k"}, grpc.Header(&header), grpc.Trailer(&trailer))
	wantPushback(t, err, trailer, codes.Unavailable, "STORE_UNAVAILABLE")
	wantSlice(t, "ticket-id header", header["ticket-id"])
	wantEqual(t, "what the database said reached the caller", strings.Contains(err.Error(), "hunter2"), false)
}

func TestUnmarkedMethodRunsInline(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	var header metadata.MD
	echo, err := r.jobs.Echo(r.ctx, &jobsv1.Job{Name: "invalid"}, grpc.Header(&header))
	r.check(err)
	wantEqual(t, "reply", echo.GetName(), "invalid")
	wantSlice(t, "ticket-id header", header["ticket-id"])
	wantSlice(t, "stored", r.list(&activev1.ListTicketsRequest{}))
}

func TestProxyRunsAfterInterceptors(t *testing.T) {
	t.Parallel()
	var seen atomic.Int32
	guard := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if info.FullMethod == jobsv1.JobService_Run_FullMethodName {
			seen.Add(1)
			if request.(*jobsv1.Job).GetOwner() != "ann" {
				return nil, status.Error(codes.Unauthenticated, "who are you?")
			}
		}
		return next(ctx, request)
	}
	r := start(t, Config{Store: sqliteFile(t)}, withServer(grpc.UnaryInterceptor(guard)), handledBy(succeedAtOnce))

	_, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: "k", Owner: "stranger"})
	wantError(t, err, codes.Unauthenticated, "")
	id := submit(r, r.jobs.Run, &jobsv1.Job{Key: "k", Owner: "ann"})
	r.await(id, succeeded)
	wantSlice(t, "stored", r.list(&activev1.ListTicketsRequest{}), id)
	wantEqual(t, "interceptions, of which a replay is none", seen.Load(), 2)
}

func TestInvalidCallIsRefusedBeforeItIsStored(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		refuse := func(job *jobsv1.Job) error {
			var header metadata.MD
			_, err := r.jobs.RunOnce(r.ctx, job, grpc.Header(&header))
			wantSlice(t, "header, which would keep a client from retrying", header["ticket-id"])
			return err
		}
		wantError(t, refuse(&jobsv1.Job{Name: "invalid"}), codes.InvalidArgument, "INVALID_FIELD")
		wantError(t, refuse(&jobsv1.Job{Name: "forbidden"}), codes.PermissionDenied, "")
		wantBadField(t, refuse(&jobsv1.Job{Key: "a\x00b"}), "key")
		wantBadField(t, refuse(&jobsv1.Job{Key: strings.Repeat("k", maxName+1)}), "key")
		wantBadField(t, refuse(&jobsv1.Job{Owner: "a\x00b"}), "owner")
		wantSlice(t, "stored", r.list(&activev1.ListTicketsRequest{}))

		for _, key := range []string{"", `'); DROP TABLE calls; -- "{a,b}\`, "NULL", strings.Repeat("é", maxName/2)} {
			id := submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: key})
			wantEqual(t, "key", r.get(id).GetKey(), key)
			wantEqual(t, "ticket of a repeat", submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: key}), id)
		}
	})
}

func TestOnceCallIsAcceptedOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		job := &jobsv1.Job{Key: "k", Owner: "ann", Labels: map[string]string{}}
		for i := range 20 { // enough for no two encodings to be alike
			job.Labels[strconv.Itoa(i)] = "x"
		}
		headers := make([]metadata.MD, 16)
		var callers sync.WaitGroup
		for i := range headers {
			callers.Go(func() {
				if _, err := r.jobs.RunOnce(r.ctx, job, grpc.Header(&headers[i])); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		h := r.next()
		for _, header := range headers {
			wantSlice(t, "ticket-id", header["ticket-id"], h.TicketID)
		}
		h.succeed("receipt")
		r.await(h.TicketID, succeeded)

		r = r.restart()
		job.Owner = "ANN"
		wantEqual(t, "ticket of a repeat, once normalised", submit(r, r.jobs.RunOnce, job), h.TicketID)
		job.Name = "different"
		_, err := r.jobs.RunOnce(r.ctx, job)
		wantError(t, err, codes.AlreadyExists, "CONFLICTING_CALL")
		wantSlice(t, "stored", r.list(&activev1.ListTicketsRequest{}), h.TicketID)
		wantOutcomes(t, r.get(h.TicketID), "succeeded")
	})
}

func TestUnfitResultFailsTheCallForGood(t *testing.T) {
	t.Parallel()
	results := map[string]proto.Message{
		"Int32Value":       wrapperspb.Int32(1),
		"cannot be stored": wrapperspb.String("\xff"),
		"the limit":        wrapperspb.String(strings.Repeat("x", maxResult)),
	}
	r := start(t, Config{Store: sqliteFile(t)}, handledBy(func(ctx context.Context, job *jobsv1.Job) error {
		SetResult(ctx, results[job.GetKey()])
		return nil
	}))
	for complaint := range results {
		ticket := r.await(r.run(complaint), failed)
		wantOutcomes(t, ticket, "error")
		wantMention(t, ticket.GetFailure().GetMessage(), complaint)
	}
}

func TestQueueLimit(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, QueueLimit: 2, Workers: 1})
		first := submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "1"})
		submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "2"})
		r = r.restart() // the count outlives the process

		var trailer metadata.MD
		_, err := r.jobs.RunOnce(r.ctx, &jobsv1.Job{Key: "3"}, grpc.Trailer(&trailer))
		wantPushback(t, err, trailer, codes.ResourceExhausted, "QUEUE_FULL")
		wantEqual(t, "ticket of a repeat", submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "1"}), first)
		r.run("another method has a limit of its own")

		r.cancel(first)
		r.await(first, cancelled)
		submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "3"})
	})
}

func TestLineLimit(t *testing.T) {
	const limit = plan.MaxLine
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		first := submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "hot"})
		r.flood(limit-1, func(int) *jobsv1.Job { return &jobsv1.Job{Key: "hot"} })

		var trailer metadata.MD
		_, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: "hot"}, grpc.Trailer(&trailer))
		wantPushback(t, err, trailer, codes.ResourceExhausted, "LINE_FULL")
		wantEqual(t, "ticket of a repeat", submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "hot"}), first)
		wantEqual(t, "workers on the object", r.describe().GetRunning(), 1)
		r.await(r.run("cold"), running)

		r.nextIs(first).succeed("")
		r.await(first, succeeded)
		r.run("hot")
	})
}

// wantPushback checks that a refusal asks for the same pause in both ways.
func wantPushback(t *testing.T, err error, trailer metadata.MD, code codes.Code, reason string) {
	t.Helper()
	wantError(t, err, code, reason)
	pause, _ := fault.Pause(err)
	if pause <= 0 {
		t.Fatalf("%v has no RetryInfo", err)
	}
	wantSlice(t, "pushback", trailer["grpc-retry-pushback-ms"], strconv.FormatInt(pause.Milliseconds(), 10))
}
