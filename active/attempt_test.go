package active

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

func TestCodeDecidesWhetherACallIsRetried(t *testing.T) {
	retried := []codes.Code{codes.Unknown, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted, codes.Internal, codes.Unavailable}
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
			ticket := r.failWith(status.Error(code, "because"))
			failure, want := ticket.GetFailure(), failed
			if slices.Contains(retried, code) {
				wantEqual(t, "failure of an unfinished call", failure, nil)
				failure, want = ticket.GetAttempts()[0].GetFailure(), retrying
			}
			wantEqual(t, "state after "+code.String(), ticket.GetState(), want)
			wantEqual(t, "code", codes.Code(failure.GetCode()), code)
			wantEqual(t, "reason", failure.GetMessage(), "because")
		}
		wantEqual(t, "state after a plain error", r.failWith(errPassing).GetState(), retrying)
		wantEqual(t, "state after a context of the handler's own ended", r.failWith(context.Canceled).GetState(), retrying)
		wantEqual(t, "state after a wrapped rejection", r.failWith(fmt.Errorf("wrapped: %w", errFinal)).GetState(), failed)

		reason := r.failWith(status.Error(codes.NotFound, "\x00\xff"+strings.Repeat("x", 1<<20))).GetFailure().GetMessage()
		if len(reason) > text.MaxNote || !strings.HasPrefix(reason, "\uFFFD\uFFFDx") || !strings.HasSuffix(reason, text.CutMark) {
			t.Errorf("the reason is %.40q, in %d bytes", reason, len(reason))
		}
	})
}

// failWith returns the ticket of a new call whose first attempt ended with err.
func (r *rig) failWith(err error) *activev1.Ticket {
	r.t.Helper()
	id := submit(r, r.jobs.RunUnordered, &jobsv1.Job{})
	r.nextIs(id).fail(err)
	return r.awaitThat(id, "past its attempt", func(ticket *activev1.Ticket) bool { return ticket.GetState() > running })
}

// pauseOf returns the time from the end of the last attempt until the next is due.
func pauseOf(ticket *activev1.Ticket) time.Duration {
	attempts := ticket.GetAttempts()
	return ticket.GetRetryTime().AsTime().Sub(attempts[len(attempts)-1].GetEndTime().AsTime())
}

func wantAbout(t *testing.T, got, want time.Duration) {
	t.Helper()
	// The second allows for a sequence number that is ahead of the clock.
	if got < want*8/10-time.Second || got > want*12/10 {
		t.Fatalf("the pause is %v, want %v ±20%%", got, want)
	}
}

func TestPauseDoublesUpToItsLimit(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, RetryMin: time.Hour, RetryMax: 6 * time.Hour})
		id := r.run("k")
		for _, hours := range []time.Duration{1, 2, 4, 6, 6} {
			r.next().fail(errPassing)
			wantAbout(t, pauseOf(r.await(id, retrying)), hours*time.Hour)
			r.retry(id)
		}
	})
}

func TestRetryInfoLengthensThePauseAndNeverShortensIt(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, RetryMin: time.Hour, RetryMax: 10 * time.Hour})
		pauseAfter := func(asked time.Duration) time.Duration {
			return pauseOf(r.failWith(fault.Later(codes.Unavailable, "BUSY", asked, "busy"))).Round(time.Second)
		}
		wantAbout(t, pauseAfter(0), time.Hour)
		wantAbout(t, pauseAfter(10*time.Minute), time.Hour)
		wantAbout(t, pauseAfter(5*time.Hour), 5*time.Hour)
		wantEqual(t, "pause past RetryMax", pauseAfter(1<<62), 10*time.Hour)
	})
}

func TestARetryWaitsForAsLongAsWasAsked(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, RetryMin: time.Millisecond})
		id := r.run("k")
		r.nextIs(id).fail(fault.Later(codes.Unavailable, "BUSY", 100*time.Millisecond, "busy"))
		r.nextIs(id).succeed("")
		attempts := r.await(id, succeeded).GetAttempts()
		if waited := attempts[1].GetStartTime().AsTime().Sub(attempts[0].GetEndTime().AsTime()); waited < 99*time.Millisecond {
			t.Errorf("the retry came after %v", waited)
		}
	})
}

func TestBackoffSurvivesHundredsOfAttempts(t *testing.T) {
	const hurried = 200
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, MaxAttempts: hurried + 2}, handledBy(func(ctx context.Context, _ *jobsv1.Job) error {
			return fmt.Errorf("attempt %d", Current(ctx).Number)
		}))
		id := r.run("k")
		pausedAfter := func(attempt int32) *activev1.Ticket {
			return r.awaitThat(id, "backing off", func(ticket *activev1.Ticket) bool {
				return ticket.GetAttemptCount() == attempt && ticket.GetState() == retrying
			})
		}
		for attempt := range int32(hurried) {
			pausedAfter(attempt + 1)
			r.retry(id)
		}
		ticket := pausedAfter(hurried + 1)
		wantAbout(t, pauseOf(ticket), time.Hour)
		wantEqual(t, "attempts kept", len(ticket.GetAttempts()), 10)
		wantEqual(t, "the oldest of them", ticket.GetAttempts()[0].GetNumber(), hurried+1-9)

		r.retry(id)
		failure := r.await(id, failed).GetFailure()
		wantEqual(t, "the last attempt's reason", failure.GetMessage(), fmt.Sprint("attempt ", hurried+2))
		wantEqual(t, "code", codes.Code(failure.GetCode()), codes.Unknown)
	})
}

func TestPanicFailsTheAttemptAndNothingElse(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Workers: 1, RetryMin: time.Millisecond})
		id := r.run("k")
		r.next().panic("\xff" + strings.Repeat("x", 2*text.MaxStack))
		r.next().ending <- func() error { runtime.Goexit(); return nil }
		r.next().succeed("")
		ticket := r.await(id, succeeded)
		wantOutcomes(t, ticket, "panicked panicked succeeded")
		wantEqual(t, "the stack is cut", len(ticket.GetAttempts()[0].GetStack()) <= text.MaxStack, true)
		wantMention(t, ticket.GetAttempts()[1].GetStack(), "Goexit", "TestPanicFailsTheAttemptAndNothingElse")
	})
}

func TestStalledHandlerIsReplacedAndItsLateResultIgnored(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Workers: 1})
		id := submit(r, r.jobs.RunWatched, &jobsv1.Job{Key: "k", Name: deaf})
		stalled := r.next()
		r.await(id, retrying)
		wantEqual(t, "why the context ended", errors.Is(context.Cause(stalled.ctx), context.DeadlineExceeded), true)
		r.eventually("the handler counts as abandoned", func() bool { return r.describe().GetAbandoned() == 1 })

		Heartbeat(stalled.ctx, "late")
		stalled.succeed("late")
		r.eventually("the handler has returned", func() bool { return r.describe().GetAbandoned() == 0 })
		r.retry(id)
		defer r.nextIs(id).succeed("later still")

		ticket := r.await(id, failed) // the method allows two attempts
		wantOutcomes(t, ticket, "stalled stalled")
		wantEqual(t, "code", codes.Code(ticket.GetFailure().GetCode()), codes.DeadlineExceeded)
		wantEqual(t, "result and progress", resultOf(ticket)+ticket.GetProgress(), "")
		for i, attempt := range ticket.GetAttempts() {
			wantEqual(t, "worker", attempt.GetWorker(), int64(i+1))
		}
	})
}

func TestHeartbeatReachesTheWatchdog(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t), Workers: 1})
	r.run("k")
	h := r.next()
	before := r.describe().GetWorkers()[0].GetHeartbeatTime().AsTime()
	Heartbeat(h.ctx, "")
	wantEqual(t, "the heartbeat moved", r.describe().GetWorkers()[0].GetHeartbeatTime().AsTime().After(before), true)
}

func TestContextFunctionsAreHarmlessOutsideAHandler(t *testing.T) {
	Heartbeat(t.Context(), "note")
	SetResult(t.Context(), &jobsv1.Job{})
	wantEqual(t, "attempt", Current(t.Context()), Attempt{})
	wantEqual(t, "has a logger", Logger(t.Context()) != nil, true)
}

func TestErrorThatPanicsFailsTheAttemptAndNothingElse(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	wantOutcomes(t, r.failWith((*fs.PathError)(nil)), "panicked")
}
