package active

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// withCallbacks gives a call two attempts, and waits so long for an answer that no test sees it stall.
var withCallbacks = Config{CallbackTimeout: time.Hour, MaxAttempts: 2}

func TestADeferredCallKeepsItsPlaceButNoWorker(t *testing.T) {
	config := withCallbacks
	config.Workers = 1
	acrossReplicas(t, config, func(t *testing.T, front, back *rig) {
		waiting := back.deferAnswer(back.started("k"))
		wantEqual(t, "state", waiting.GetState(), running)
		wantOutcomes(t, waiting, "unspecified")
		wantSlice(t, "running tickets", front.list(&listRequest{State: running}), waiting.GetId())

		behind := front.run("k")
		back.nextIs(front.run("another object")).succeed("")
		wantEqual(t, "state of the call behind it", front.get(behind).GetState(), queued)

		done := front.must(front.complete("k", receipt("parcel"))).Ticket
		wantOutcomes(t, done, "succeeded")
		wantEqual(t, "result", resultOf(back.await(done.GetId(), succeeded)), "parcel")
		back.nextIs(behind)
	})
}

func TestAnAnswerCountsWheneverItComes(t *testing.T) {
	acrossReplicas(t, withCallbacks, func(t *testing.T, front, back *rig) {
		for _, moment := range []struct {
			name string
			// reach returns the handler that runs when the answer comes, if any.
			reach func(first *handler) *handler
			// The attempt in progress ends with the answer, and these are the ones before it.
			earlier   string
			inAttempt bool
		}{
			{"before the handler has deferred", func(h *handler) *handler { return h }, "", true},
			{"during the wait", func(h *handler) *handler { back.deferAnswer(h); return nil }, "", true},
			{"during a retry's pause", func(h *handler) *handler { back.end(h, errPassing, retrying); return nil }, "error", false},
			{"during a later attempt", func(h *handler) *handler {
				back.end(h, errPassing, retrying)
				front.retry(h.TicketID)
				return back.nextIs(h.TicketID)
			}, "error", true},
			{"after the attempts ran out", func(h *handler) *handler { back.exhaust(h); return nil }, "error error", false},
		} {
			for state, answer := range map[State]Answer{Succeeded: receipt("parcel"), Rejected: {Rejection: errFinal}} {
				key := state.String() + " " + moment.name
				t.Log(key)
				h := moment.reach(back.nextIs(front.once(&jobsv1.Job{Key: key, Name: deaf})))
				answered := front.must(front.complete(key, answer))
				if h != nil {
					receive(back, h.ctx.Done(), "the handler to be stopped")
					h.fail(ErrDeferred)
				}
				outcomes, result, failure := moment.earlier, "parcel", ""
				if state == Rejected {
					result, failure = "", "never"
				}
				if moment.inAttempt {
					outcomes += map[State]string{Succeeded: " succeeded", Rejected: " error"}[state]
				}
				back.eventually("no worker is busy", func() bool { return back.busyWorkers() == 0 })
				for _, c := range []Call{answered, back.find(key)} {
					wantEqual(t, "state", c.State, state)
					wantEqual(t, "result", resultOf(c.Ticket), result)
					wantEqual(t, "failure", c.Ticket.GetFailure().GetMessage(), failure)
					wantOutcomes(t, c.Ticket, outcomes)
				}
			}
		}
	})
}

func (r *rig) busyWorkers() (count int) {
	for _, worker := range r.describe().GetWorkers() {
		if worker.GetTicketId() != "" {
			count++
		}
	}
	return count
}

func TestTheFirstAnswerWins(t *testing.T) {
	acrossReplicas(t, withCallbacks, func(t *testing.T, front, back *rig) {
		answers := map[string]Answer{
			"a receipt": receipt("one"), "another receipt": receipt("two"), "no receipt": {},
			"a rejection": {Rejection: errFinal}, "another rejection": {Rejection: status.Error(codes.FailedPrecondition, "no stock")},
		}
		for key, first := range answers {
			back.deferAnswer(back.started(key))
			revision := front.must(front.complete(key, first)).Ticket.GetRevision()
			for name, second := range answers {
				if _, err := back.complete(key, second); name == key {
					back.check(err)
				} else {
					wantError(t, err, codes.FailedPrecondition, "ALREADY_ANSWERED")
				}
			}
			wantEqual(t, "revision", front.find(key).Ticket.GetRevision(), revision)
		}

		h := back.started("by its handler")
		h.succeed("one")
		back.await(h.TicketID, succeeded)
		front.must(front.complete("by its handler", receipt("one")))
		wantError(t, errorOf(front.complete("by its handler", receipt("two"))), codes.FailedPrecondition, "ALREADY_ANSWERED")
	})
}

func TestAnswersThatAreRefusedChangeNothing(t *testing.T) {
	acrossReplicas(t, withCallbacks, func(t *testing.T, front, back *rig) {
		wantEqual(t, "code for an unknown key", status.Code(errorOf(front.complete("unknown", Answer{}))), codes.NotFound)

		front.once(&jobsv1.Job{Key: "unsent", StartTime: in(time.Hour)})
		wantError(t, errorOf(front.complete("unsent", Answer{})), codes.FailedPrecondition, "NOT_STARTED")
		wantError(t, errorOf(front.beat("unsent", "")), codes.FailedPrecondition, "NOT_RUNNING")
		wantEqual(t, "state", front.find("unsent").State, Queued)

		back.end(back.started("amended"), errPassing, retrying)
		wantError(t, errorOf(front.beat("amended", "")), codes.FailedPrecondition, "NOT_RUNNING")
		front.must(front.amendByForce(&jobsv1.Job{Key: "amended", Name: "new"}))
		wantError(t, errorOf(front.complete("amended", Answer{Amendments: new(int32(0))})), codes.FailedPrecondition, "AMENDED")
		wantMention(t, errorOf(front.complete("amended", Answer{Result: &jobsv1.Job{}})).Error(), "jobs.v1.Job", "StringValue")
		wantEqual(t, "state", front.find("amended").State, Retrying)
		wantEqual(t, "state", front.must(front.complete("amended", Answer{Amendments: new(int32(1))})).State, Succeeded)
		wantError(t, errorOf(front.beat("amended", "")), codes.FailedPrecondition, "NOT_RUNNING")
	})
}

func TestAnAnswerToACancelledCallIsLoggedAndCounted(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	registry := prometheus.NewPedanticRegistry()
	r := start(t, Config{Store: sqliteFile(t), CallbackTimeout: time.Hour, Metrics: registry, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	id := r.deferAnswer(r.started("k")).GetId()
	r.must(r.refund("k"))
	wantError(t, errorOf(r.complete("k", receipt("parcel"))), codes.FailedPrecondition, "CANCELLED")
	wantEqual(t, "state", r.find("k").State, Cancelled)

	wantMention(t, r.scrape(registry), `orderd_late_answers_total{method="`+onceMethod+`"} 1`+"\n")
	r.stop()
	wantMention(t, log.String(), `level=ERROR msg="an answer came for a call that was cancelled`, "ticket="+id)
	wantEqual(t, "lines about a failed attempt", strings.Count(log.String(), "attempt failed"), 0)
}

func TestAWaitStallsOnlyAfterASilence(t *testing.T) {
	const silence = 5 * time.Second
	// The limits of a running handler do not apply to the wait.
	config := Config{CallbackTimeout: silence, Timeout: time.Second, HeartbeatTimeout: time.Second, MaxAttempts: 2, RetryMax: time.Millisecond}
	onFakeTime(t, config, func(t *testing.T, r *rig) {
		id := r.deferAnswer(r.started("k")).GetId()
		for _, note := range []string{"picking", "", ""} {
			pass(silence - time.Millisecond)
			wantEqual(t, "progress", r.must(r.beat("k", note)).Ticket.GetProgress(), "picking")
		}
		pass(silence - time.Millisecond)
		wantOutcomes(t, r.get(id), "unspecified")

		pass(time.Second / 2)
		wantOutcomes(t, r.get(id), "stalled unspecified")
		r.deferAnswer(r.nextIs(id))
		pass(silence + time.Second)
		ticket := r.get(id)
		wantOutcomes(t, ticket, "stalled stalled")
		wantMention(t, ticket.GetFailure().GetMessage(), "no answer or heartbeat for 5s")
		wantEqual(t, "state", r.find("k").State, Exhausted)
		wantEqual(t, "workers replaced", r.describe().GetReplaced(), 0)
	})
}

func TestABeatFromOutsideKeepsARunningHandlerAlive(t *testing.T) {
	onFakeTime(t, Config{HeartbeatTimeout: 3 * time.Second}, func(t *testing.T, r *rig) {
		h := r.started("k")
		for range 3 {
			pass(2 * time.Second)
			r.must(r.beat("k", "packing"))
		}
		pass(2 * time.Second)
		wantEqual(t, "progress", r.get(h.TicketID).GetProgress(), "packing")
		wantOutcomes(t, r.get(h.TicketID), "unspecified")
		pass(2 * time.Second)
		wantOutcomes(t, r.get(h.TicketID), "stalled")
	})
}

func TestAWaitOutlastsItsProcess(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, CallbackTimeout: time.Hour})
		id := r.deferAnswer(r.started("k")).GetId()
		lost := r.started("lost").TicketID
		r.crash()
		r = r.restart()
		r.await(lost, retrying) // So the reconciler has looked at what the dead process left.
		r.stop()

		r = start(t, Config{Store: store}) // Even a process that defers nothing takes the answer.
		r.awaitClaimPass()
		wantEqual(t, "waiting for", r.get(id).GetWaitingFor(), activev1.Wait_WAIT_CALLBACK)
		wantOutcomes(t, r.must(r.complete("k", Answer{})).Ticket, "succeeded")
	})
}

func TestAHandlerThatMayNotDeferFailsItsAttempt(t *testing.T) {
	t.Parallel()
	without, with := start(t, Config{Store: sqliteFile(t)}), start(t, Config{Store: sqliteFile(t), CallbackTimeout: time.Hour})
	for r, h := range map[*rig]*handler{without: without.started("k"), with: with.nextIs(with.run("not once"))} {
		ticket := r.end(h, ErrDeferred, retrying)
		wantMention(t, ticket.GetAttempts()[0].GetFailure().GetMessage(), "needs a once method and a callback timeout")
	}
}

func TestARejectionThatEndsACancelledAttemptCanBeRepeated(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	r := start(t, Config{Store: sqliteFile(t)}, handledBy(func(context.Context, *jobsv1.Job) error { <-release; return nil }))
	r.await(r.once(&jobsv1.Job{Key: "a"}), activev1.State_STATE_RUNNING)
	r.must(r.refund("a"))
	for range 2 {
		wantEqual(t, "state", r.must(r.complete("a", Answer{Rejection: status.Error(codes.FailedPrecondition, "no stock")})).State, Cancelled)
	}
	_, err := r.complete("a", Answer{Rejection: status.Error(codes.FailedPrecondition, "another")})
	wantError(t, err, codes.FailedPrecondition, "CANCELLED")
}
