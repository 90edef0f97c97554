package active

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

// touchedCalls leaves a call under each of the keys that name a state.
func (r *rig) touchedCalls() (running *handler) {
	r.end(r.started("retrying"), errPassing, retrying)
	r.deferAnswer(r.started("deferred"))
	r.exhaust(r.started("exhausted"))
	r.end(r.started("rejected"), errFinal, failed)
	r.end(r.started("succeeded"), nil, succeeded)
	return r.started("running")
}

func TestAForcedCancelEndsAnyCallThatHasNoAnswer(t *testing.T) {
	acrossReplicas(t, withCallbacks, func(t *testing.T, front, back *rig) {
		back.touchedCalls()
		for key, outcomes := range map[string]string{"retrying": "error", "deferred": "cancelled", "exhausted": "error error", "running": "cancelled"} {
			_, err := front.withdraw(key)
			wantError(t, err, codes.FailedPrecondition, "ALREADY_STARTED")
			wantEqual(t, "override", fault.OverrideOf(err), fault.Force)

			ticket := front.await(front.must(front.refund(key)).Ticket.GetId(), cancelled)
			wantOutcomes(t, ticket, outcomes)
			wantEqual(t, "reason", ticket.GetFailure().GetMessage(), "refunded")
			wantEqual(t, "revision after a repeat", back.must(back.refund(key)).Ticket.GetRevision(), ticket.GetRevision())
			_, err = front.tickets.RetryTicket(front.ctx, &activev1.RetryTicketRequest{Id: ticket.GetId()})
			wantError(t, err, codes.FailedPrecondition, "NOT_RETRYABLE")
		}
		for key, state := range map[string]State{"rejected": Rejected, "succeeded": Succeeded} {
			wantEqual(t, "override", fault.OverrideOf(errorOf(front.withdraw(key))), "")
			wantError(t, errorOf(front.refund(key)), codes.FailedPrecondition, "ALREADY_ANSWERED")
			wantEqual(t, "state", front.find(key).State, state)
		}
	})
}

func TestOnlyASuccessOvertakesAForcedCancel(t *testing.T) {
	acrossReplicas(t, withCallbacks, func(t *testing.T, front, back *rig) {
		for key, test := range map[string]struct {
			end  func(h *handler)
			want activev1.State
		}{
			"returns":           {func(h *handler) { h.succeed("parcel") }, succeeded},
			"gets a receipt":    {func(h *handler) { front.must(front.complete(h.job.GetKey(), Answer{})) }, succeeded},
			"defers its answer": {func(h *handler) { h.fail(ErrDeferred) }, cancelled},
			"fails":             {func(h *handler) { h.fail(errPassing) }, cancelled},
			"rejects":           {func(h *handler) { h.fail(errFinal) }, cancelled},
			"gets a rejection":  {func(h *handler) { front.must(front.complete(h.job.GetKey(), Answer{Rejection: errFinal})) }, cancelled},
		} {
			h := back.nextIs(front.once(&jobsv1.Job{Key: key, Name: deaf}))
			asked := front.must(front.refund(key))
			wantEqual(t, "asked to stop", asked.State == Running && asked.Ticket.GetCancelRequested(), true)
			receive(back, h.ctx.Done(), "the cancel")
			test.end(h)
			reason := map[activev1.State]string{cancelled: "refunded"}[test.want]
			wantEqual(t, "reason of a call that "+key, front.await(h.TicketID, test.want).GetFailure().GetMessage(), reason)
		}
	})
}

func TestAForcedCancelOutlastsACrash(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		id := r.nextIs(r.once(&jobsv1.Job{Key: "k", Name: deaf})).TicketID
		r.must(r.refund("k"))
		r.crash()
		wantEqual(t, "reason", r.restart().await(id, cancelled).GetFailure().GetMessage(), "refunded")
	})
}

func TestAnAmendedCallKeepsItsTicketAndRunsWithItsNewRequest(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		named := func(name string) *jobsv1.Job {
			return &jobsv1.Job{Key: "k", Owner: "ann", Name: name, Labels: map[string]string{"a": "1", "b": "2", "c": "3"}}
		}
		front.pause()
		id := front.once(named("first"))
		for i, name := range []string{"second", "third"} {
			for range 2 { // The repeat of a request whose answer was lost.
				c := front.must(front.runtime.Amend(front.ctx, onceMethod, Amendment{Request: named(name), Amendments: new(int32(i))}))
				wantEqual(t, "ticket", c.Ticket.GetId(), id)
				wantEqual(t, "amendments", c.Amendments, i+1)
			}
		}
		_, err := front.runtime.Amend(front.ctx, onceMethod, Amendment{Request: named("stale"), Amendments: new(int32(1))})
		wantError(t, err, codes.FailedPrecondition, "AMENDED")
		wantBadField(t, errorOf(front.amend(&jobsv1.Job{Key: "k", Owner: "bob"})), "owner")
		wantError(t, errorOf(front.amend(named("invalid"))), codes.InvalidArgument, "INVALID_FIELD")
		wantEqual(t, "code for an unknown key", status.Code(errorOf(front.amend(&jobsv1.Job{Key: "unknown"}))), codes.NotFound)

		wantEqual(t, "ticket of the first request", back.once(named("first")), id)
		wantEqual(t, "ticket of the current request", back.once(named("third")), id)
		_, err = back.jobs.RunOnce(back.ctx, named("second"))
		wantError(t, err, codes.AlreadyExists, "CONFLICTING_CALL")

		front.resume()
		h := back.nextIs(id)
		wantEqual(t, "the handler has the last request", proto.Equal(h.job, named("third")), true)
		wantEqual(t, "amendments that the handler sees", h.Amendments, 2)
		front.wantFeed("", "")
	})
}

func TestAmendingATouchedCallNeedsForce(t *testing.T) {
	acrossReplicas(t, withCallbacks, func(t *testing.T, front, back *rig) {
		back.touchedCalls()
		for key, refusal := range map[string]string{
			"retrying": "", "exhausted": "", "rejected": "",
			"running": "ALREADY_STARTED", "deferred": "ALREADY_STARTED", "succeeded": "ALREADY_ANSWERED",
		} {
			before, job := front.find(key), &jobsv1.Job{Key: key, Name: "new"}
			wantEqual(t, "amendments after an equal request", front.must(front.amend(&jobsv1.Job{Key: key})).Amendments, 0)
			_, err := front.amend(job)
			wantEqual(t, "code without force", status.Code(err), codes.FailedPrecondition)
			wantEqual(t, "force is advised for "+key, fault.OverrideOf(err) == fault.Force, refusal == "")

			after, err := front.amendByForce(job)
			if refusal != "" {
				wantError(t, err, codes.FailedPrecondition, refusal)
				wantEqual(t, "amendments", front.find(key).Amendments, 0)
				continue
			}
			front.check(err)
			wantEqual(t, "state", after.State, before.State)
			wantEqual(t, "name", back.nextIs(front.retry(before.Ticket.GetId()).GetId()).job.GetName(), "new")
		}
	})
}

func TestAnAmendmentCanHoldBackACallThatIsDue(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		id := back.end(back.started("retrying"), errPassing, retrying).GetId()
		front.pause()
		front.retry(id)
		front.once(&jobsv1.Job{Key: "queued"})
		for _, key := range []string{"retrying", "queued"} {
			held := front.must(front.amendByForce(&jobsv1.Job{Key: key, StartTime: in(time.Hour)}))
			wantEqual(t, "waiting for", held.Ticket.GetWaitingFor(), activev1.Wait_WAIT_START_TIME)
		}
		front.resume()
		back.nextIs(front.run("later than both"))
	})
}

func TestOnlyAnAdminCanUseForce(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	r.pause()
	r.once(&jobsv1.Job{Key: "k"})
	client, job := Restrict(r.ctx), &jobsv1.Job{Key: "k", Name: "new"}
	wantError(t, errorOf(r.runtime.Amend(client, onceMethod, Amendment{Request: job, Force: true})), codes.PermissionDenied, "ADMIN_ONLY")
	wantError(t, errorOf(r.runtime.Cancel(client, onceMethod, "k", Cancellation{Force: true})), codes.PermissionDenied, "ADMIN_ONLY")
	wantEqual(t, "amendments", r.must(r.runtime.Amend(client, onceMethod, Amendment{Request: job})).Amendments, 1)
	withdrawn := r.must(r.runtime.Cancel(client, onceMethod, "k", Cancellation{Reason: "changed my mind"}))
	wantEqual(t, "reason", withdrawn.Ticket.GetFailure().GetMessage(), "changed my mind")
}
