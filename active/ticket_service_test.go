package active

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/text"
)

func TestGetTicketWaits(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		id := r.run("k")
		h := r.next()
		wait := func(d time.Duration) (*activev1.Ticket, error) {
			return r.tickets.GetTicket(r.ctx, &activev1.GetTicketRequest{Id: id, Wait: durationpb.New(d)})
		}
		_, err := wait(-time.Second)
		wantBadField(t, err, "wait")

		began := time.Now()
		ticket, err := wait(50 * time.Millisecond)
		r.check(err)
		wantEqual(t, "state when the wait runs out", ticket.GetState(), running)
		wantEqual(t, "waited in full", time.Since(began) >= 50*time.Millisecond, true)

		time.AfterFunc(50*time.Millisecond, func() { h.succeed("done") })
		ticket, err = wait(24 * time.Hour)
		r.check(err)
		wantEqual(t, "result", resultOf(ticket), "done")
	})
}

// farDeadline reports a deadline that it never acts on, so that a slow machine
// cannot make the answer late.
type farDeadline struct {
	context.Context
	at time.Time
}

func (c farDeadline) Deadline() (time.Time, bool) { return c.at, true }

func TestGetTicketStopsWaitingShortOfTheDeadline(t *testing.T) {
	t.Parallel()
	hurry := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		return next(farDeadline{ctx, time.Now().Add(100 * time.Millisecond)}, request)
	}
	r := start(t, Config{Store: sqliteFile(t)}, withServer(grpc.UnaryInterceptor(hurry)))
	r.pause()
	ticket, err := r.tickets.GetTicket(r.ctx, &activev1.GetTicketRequest{Id: r.run("k"), Wait: durationpb.New(time.Hour)})
	r.check(err)
	wantEqual(t, "state", ticket.GetState(), queued)
}

func TestUnknownTicket(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		id := r.run("k")
		rpcs := []func(id string) (*activev1.Ticket, error){
			func(id string) (*activev1.Ticket, error) {
				return r.tickets.GetTicket(r.ctx, &activev1.GetTicketRequest{Id: id})
			},
			func(id string) (*activev1.Ticket, error) {
				return r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
			},
			func(id string) (*activev1.Ticket, error) {
				return r.tickets.RetryTicket(r.ctx, &activev1.RetryTicketRequest{Id: id})
			},
			func(id string) (*activev1.Ticket, error) { return r.watch(id).Recv() },
		}
		guessed := id[:20] + strings.Repeat("0", 12) // the right sequence number
		for _, rpc := range rpcs {
			_, err := rpc("")
			wantBadField(t, err, "id")
			for _, wrong := range []string{guessed, strings.Repeat("0", 32), strings.Repeat("z", 32), id[:31], id + "0", "a\x00'"} {
				_, err := rpc(wrong)
				wantError(t, err, codes.NotFound, "TICKET_NOT_FOUND")
			}
		}
		wantEqual(t, "cancel requested", r.get(id).GetCancelRequested(), false)
	})
}

func TestWatchTicketFollowsACallToItsEnd(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		r.pause()
		id := r.run("k")
		stream := r.watch(id)
		var last *activev1.Ticket
		expect := func(state activev1.State, progress string) {
			t.Helper()
			for last.GetState() != state || last.GetProgress() != progress {
				ticket, err := stream.Recv()
				r.check(err)
				wantEqual(t, "the revision rose", ticket.GetRevision() > last.GetRevision(), true)
				last = ticket
			}
		}
		expect(queued, "")
		r.resume()
		expect(running, "")
		h := r.next()
		Heartbeat(h.ctx, "halfway")
		expect(running, "halfway")
		h.fail(errPassing)
		expect(retrying, "halfway")
		r.retry(id)
		expect(running, "")
		r.next().succeed("done")
		expect(succeeded, "")
		_, err := stream.Recv()
		wantEqual(t, "end of the stream", err, io.EOF)

		stream = r.watch(id)
		again, err := stream.Recv()
		r.check(err)
		wantEqual(t, "a late watcher gets the final ticket", proto.Equal(again, last), true)
		_, err = stream.Recv()
		wantEqual(t, "end of the late stream", errors.Is(err, io.EOF), true)
	})
}

func TestProgressIsCleanedAndSeldomStored(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		id := r.run("k")
		h := r.next()
		const notes = 10_000
		for i := range notes {
			Heartbeat(h.ctx, strconv.Itoa(i))
		}
		Heartbeat(h.ctx, "a\x00\xff"+strings.Repeat("é", text.MaxNote))
		Heartbeat(h.ctx, "") // keeps the note
		ticket := r.awaitThat(id, "noted", func(ticket *activev1.Ticket) bool { return strings.HasPrefix(ticket.GetProgress(), "a\uFFFD\uFFFDé") })
		if len(ticket.GetProgress()) > text.MaxNote || ticket.GetRevision() > notes/100 {
			t.Errorf("a note of %d bytes at revision %d", len(ticket.GetProgress()), ticket.GetRevision())
		}

		Heartbeat(h.ctx, "last words")
		h.succeed("")
		wantEqual(t, "final progress", r.await(id, succeeded).GetProgress(), "last words")
	})
}

func TestCancelTicket(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		wantCancelled := func(ticket *activev1.Ticket, outcomes string) {
			t.Helper()
			wantEqual(t, "state", ticket.GetState(), cancelled)
			wantEqual(t, "code", codes.Code(ticket.GetFailure().GetCode()), codes.Canceled)
			wantEqual(t, "retry time", ticket.GetRetryTime(), nil)
			wantOutcomes(t, ticket, outcomes)
		}
		first, second, third, fourth := r.run("k"), r.run("k"), r.run("k"), submit(r, r.jobs.Run, &jobsv1.Job{Key: "k", Name: deaf})
		r.nextIs(first)

		// One that waits goes at once, and lets nobody jump the line.
		wantCancelled(r.cancel(second), "")
		wantEqual(t, "state of the call behind", r.get(third).GetState(), queued)

		// One that runs is asked to stop.
		asked := r.cancel(first)
		wantEqual(t, "asked to stop", asked.GetState() == running && asked.GetCancelRequested(), true)
		wantCancelled(r.await(first, cancelled), "cancelled")

		// One that waits for a retry goes at once.
		r.nextIs(third).fail(errPassing)
		r.await(third, retrying)
		wantCancelled(r.cancel(third), "error")

		// One that succeeds all the same has succeeded, and then stays as it is.
		h := r.nextIs(fourth)
		wantEqual(t, "revision after a second cancel", r.cancel(fourth).GetRevision(), r.cancel(fourth).GetRevision())
		receive(r, h.ctx.Done(), "the handler's context to end")
		h.succeed("too late")
		ticket := r.await(fourth, succeeded)
		wantEqual(t, "result", resultOf(ticket), "too late")
		wantEqual(t, "unchanged", proto.Equal(r.cancel(fourth), ticket), true)
	})
}

func TestResendReopensASuccessAndDropsItsResult(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		resend := func(id string) (*activev1.Ticket, error) {
			return r.tickets.RetryTicket(r.ctx, &activev1.RetryTicketRequest{Id: id, Resend: true})
		}
		id, ahead := r.run("k"), r.run("k")
		r.nextIs(id).succeed("a proxy's page")
		h := r.nextIs(ahead)
		reopened, err := resend(id)
		r.check(err)
		for _, ticket := range []*activev1.Ticket{reopened, r.get(id)} {
			if ticket.GetState() != queued || ticket.GetResult() != nil || ticket.GetFinishTime() != nil {
				t.Fatalf("reopened as {%v}", ticket)
			}
		}
		h.fail(errFinal)
		r.nextIs(id).succeed("the real receipt")
		wantEqual(t, "result", resultOf(r.await(id, succeeded)), "the real receipt")

		_, err = resend(ahead) // A rejection still takes force.
		wantError(t, err, codes.FailedPrecondition, "NOT_RETRYABLE")
	})
}

func TestRetryTicket(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, MaxAttempts: 2})
		retry := func(id string, force bool) error {
			_, err := r.tickets.RetryTicket(r.ctx, &activev1.RetryTicketRequest{Id: id, Force: force})
			return err
		}
		wantRefusal := func(id string, force bool) {
			t.Helper()
			wantError(t, retry(id, force), codes.FailedPrecondition, "NOT_RETRYABLE")
		}
		exhaust := func(id string) {
			t.Helper()
			r.nextIs(id).fail(errPassing)
			r.await(id, retrying)
			r.check(retry(id, false)) // due now, not in an hour
			r.nextIs(id).fail(errPassing)
			r.await(id, failed)
		}
		first, second, third := r.run("k"), r.run("k"), r.run("k")
		r.await(first, running)
		wantRefusal(first, true)
		wantRefusal(second, true)
		exhaust(first)

		// It goes behind the calls that its object already has.
		r.check(retry(first, false))
		reopened := r.get(first)
		if reopened.GetState() != queued || reopened.GetFailure() != nil || reopened.GetFinishTime() != nil {
			t.Fatalf("reopened as {%v}", reopened)
		}
		r.nextIs(second).succeed("")
		r.nextIs(third).fail(errFinal)
		exhaust(first) // with a fresh budget
		wantEqual(t, "number of the last attempt", r.get(first).GetAttempts()[3].GetNumber(), 4)

		wantRefusal(second, true)
		wantRefusal(third, false)
		r.check(retry(third, true))
		r.nextIs(third)
		r.cancel(third)
		r.await(third, cancelled)
		wantRefusal(third, false)
		r.check(retry(third, true))
		r.nextIs(third).succeed("")
		wantOutcomes(t, r.await(third, succeeded), "error cancelled succeeded")
	})
}

func TestRestrictedCaller(t *testing.T) {
	t.Parallel()
	config := Config{Store: sqliteFile(t)}
	r := start(t, config)
	once := submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "once"})
	r.next().panic("secret")
	wantMention(t, r.await(once, retrying).GetAttempts()[0].GetStack(), "secret")
	plain := r.run("plain")
	r.next().panic("secret")
	r.await(plain, retrying)
	r.stop()

	r = start(t, config, withServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			return next(Restrict(ctx), request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return next(server, restrictedStream{stream})
		})))
	_, err := r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: once})
	wantError(t, err, codes.PermissionDenied, "ADMIN_ONLY")
	page, err := r.tickets.ListTickets(r.ctx, &activev1.ListTicketsRequest{})
	r.check(err)
	for _, ticket := range slices.Concat(page.GetTickets(), []*activev1.Ticket{r.get(once), r.await(once, retrying), r.cancel(plain)}) {
		wantOutcomes(t, ticket, "panicked")
		wantEqual(t, "the stack shows", strings.Contains(ticket.String(), "secret"), false)
	}
	r.stop()

	wantMention(t, start(t, config).get(plain).GetAttempts()[0].GetStack(), "secret")
}

type restrictedStream struct{ grpc.ServerStream }

func (s restrictedStream) Context() context.Context { return Restrict(s.ServerStream.Context()) }

func (r *rig) watch(id string) grpc.ServerStreamingClient[activev1.Ticket] {
	r.t.Helper()
	stream, err := r.tickets.WatchTicket(r.ctx, &activev1.WatchTicketRequest{Id: id})
	r.check(err)
	return stream
}
