package active

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const marker = "marker"

func (r *rig) erase(key string) (Call, error) { return r.runtime.Erase(r.ctx, onceMethod, key) }

// marked returns the stored calls that hold the marker anywhere.
func (r *rig) marked() (found []string) {
	r.t.Helper()
	page, err := r.runtime.store.List(r.ctx, store.Filter{Limit: maxPageSize})
	r.check(err)
	for _, c := range page.Calls {
		if strings.Contains(c.Group+string(c.Request)+string(c.Encode()), marker) {
			found = append(found, c.Method+" "+c.Key)
		}
	}
	return found
}

func TestErasureReachesTheCallsThatAreStillRunning(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		id := front.once(&jobsv1.Job{Key: "k", Owner: marker, Name: marker})
		h := back.nextIs(id)
		wantError(t, errorOf(front.erase("k")), codes.FailedPrecondition, "NOT_FINISHED")
		h.succeed(marker)
		delivery := back.nextDelivers("k:Succeeded")
		finished := front.run("k")
		back.nextIs(finished).succeed(marker)
		front.await(finished, succeeded)
		running := back.nextIs(submit(front, front.jobs.Run, &jobsv1.Job{Key: "k", Name: deaf, Owner: marker}))
		waiting := front.run("k")

		wantEqual(t, "erased", front.must(front.erase("k")).Erased, true)
		wantSlice(t, "marked calls", front.marked())
		wantEqual(t, "the waiting call", front.get(waiting).GetState(), cancelled)

		// Both handlers have read the call while it was whole.
		running.succeed(marker)
		back.end(delivery, errors.New(marker), retrying)
		wantEqual(t, "the running call", front.get(running.TicketID).GetState(), cancelled)
		wantSlice(t, "marked calls", front.marked())

		front.retry(delivery.TicketID)
		again := back.nextDelivers("k:Succeeded")
		wantEqual(t, "the delivered call is erased", again.event.Call.Erased, true)
	}, subscribed(nil))
}

// No time passes during the erasure, so the survey from before it is still the latest.
func TestTheLatestSurveyNamesNoErasedGroup(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		surveyed := func() (groups []string) {
			for _, method := range r.describe().GetMethods() {
				for _, backlog := range method.GetSurvey().GetBacklogs() {
					groups = append(groups, backlog.GetGroup())
				}
			}
			return groups
		}
		r.pause()
		r.once(&jobsv1.Job{Key: "k", Owner: marker})
		r.once(&jobsv1.Job{Key: "other", Owner: "other"})
		pass(3 * time.Second)
		wantSlice(t, "groups before", surveyed(), marker, "other")
		r.must(r.withdraw("k"))
		r.must(r.erase("k"))
		wantSlice(t, "groups after", surveyed(), "other")
	})
}

func TestAnErasedCallNeverRunsOrChangesAgain(t *testing.T) {
	acrossReplicas(t, Config{MaxAttempts: 2}, func(t *testing.T, front, back *rig) {
		job := &jobsv1.Job{Key: "k", Owner: marker}
		h := back.nextIs(front.once(job))
		back.exhaust(h)
		wantError(t, errorOf(front.runtime.EraseFor(front.ctx, onceMethod, "k", "Marker's wish")), codes.InvalidArgument, "INVALID_FIELD")
		first := front.must(front.erase("k"))
		wantEqual(t, "revision after a repeat", front.must(front.erase("k")).Ticket.GetRevision(), first.Ticket.GetRevision())

		_, err := front.jobs.RunOnce(front.ctx, job)
		wantError(t, err, codes.AlreadyExists, "CALL_ERASED")
		_, err = front.tickets.RetryTicket(front.ctx, &activev1.RetryTicketRequest{Id: h.TicketID, Force: true, Resend: true})
		wantError(t, err, codes.FailedPrecondition, "CALL_ERASED")
		wantError(t, errorOf(front.amendByForce(job)), codes.FailedPrecondition, "CALL_ERASED")
		wantError(t, errorOf(front.complete("k", receipt(marker))), codes.FailedPrecondition, "CALL_ERASED")

		// Nobody knows what became of a call whose attempts ran out, so it can still be written off.
		wantEqual(t, "state", front.must(front.runtime.Cancel(front.ctx, onceMethod, "k", Cancellation{Force: true, Reason: marker})).State, Cancelled)
		wantSlice(t, "marked calls", front.marked())
	})
}

// The relay reads an event, with its call's group, and stores its delivery in a later commit.
func TestADeliveryThatIsStoredAfterTheErasureIsErasedToo(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store}, subscribed(nil))
		r.pause()
		held, erased := make(chan struct{}, 1), make(chan struct{})
		r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
			select {
			case <-erased:
				return commit()
			default:
			}
			// A step from nowhere is refused, and the answer "busy" has it asked again.
			steps := batch.Advances
			batch.Advances = map[*call.Call]plan.Advance{}
			for c := range steps {
				batch.Advances[c] = plan.Advance{}
			}
			planned, err := commit()
			if err == nil && len(steps) > 0 {
				planned.Arrived[0].Err = plan.ErrBusy
				select {
				case held <- struct{}{}:
				default:
				}
			}
			return planned, err
		})
		r.once(&jobsv1.Job{Key: "k", Owner: marker, ExpireTime: in(-time.Hour)})
		receive(r, held, "the relay to read the event")
		r.must(r.erase("k"))
		close(erased)
		r.eventually("an erased delivery", func() bool { return len(r.deliveries()) == 1 && len(r.marked()) == 0 })
	})
}

func TestTheRetentionErasesWhatIsSettledAndOld(t *testing.T) {
	const many = 300 // More than one commit takes.
	handle := func(_ context.Context, job *jobsv1.Job) error {
		return map[string]error{"rejected": errFinal, "exhausted": errPassing}[job.GetKey()]
	}
	onFakeTime(t, Config{MaxAttempts: 1}, func(t *testing.T, r *rig) {
		for i := range many {
			r.once(&jobsv1.Job{Key: strconv.Itoa(i), Owner: marker})
		}
		r.once(&jobsv1.Job{Key: "rejected", Owner: marker})
		r.once(&jobsv1.Job{Key: "exhausted", Owner: marker})
		r.once(&jobsv1.Job{Key: "cancelled", Owner: marker, ExpireTime: in(-time.Hour)})
		r.once(&jobsv1.Job{Key: "late", Owner: marker, StartTime: in(5 * time.Second)})
		r.once(&jobsv1.Job{Key: "unfinished", Owner: marker, StartTime: in(time.Hour)})
		pass(9 * time.Second)
		wantEqual(t, "whole calls before their time", len(r.marked()), many+5)
		pass(3 * time.Second)
		wantSlice(t, "whole calls", r.marked(), onceMethod+" unfinished", onceMethod+" late", onceMethod+" exhausted")

		trail, err := r.runtime.store.Audit(r.ctx, store.AuditFilter{Ticket: r.find("7").Ticket.GetId(), Limit: 9})
		r.check(err)
		wantEqual(t, "entries", len(trail), 1)
		wantEqual(t, "entry", fmt.Sprint(trail[0].Action), "{janitor /erase }")
	}, handledBy(handle), retaining(Retention{After: 10 * time.Second, Actor: "janitor", Action: "/erase"}))
}

func TestTimeWithoutAServerCountsOnlyAfterTenMinutes(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		for _, key := range []string{"a", "b", "c"} {
			r.expire(key)
		}
		r.stop()
		time.Sleep(365 * 24 * time.Hour) // Or so the clock says.
		r = r.restart()
		r.expire("stamped with the new time")
		r = r.restart()
		for _, erased := range []bool{false, true} {
			pass(6 * time.Minute)
			c, err := r.runtime.Find(t.Context(), onceMethod, "a")
			r.check(err)
			wantEqual(t, "erased", c.Erased, erased)
		}
	}, retaining(Retention{After: time.Hour}))
}
