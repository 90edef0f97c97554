package active

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestAnAttemptStartsWithinASecondOfItsStartTime(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		job := &jobsv1.Job{Key: "k", StartTime: in(5*time.Second + 1234)}
		id, unordered := r.once(job), submit(r, r.jobs.RunUnordered, &jobsv1.Job{StartTime: in(8 * time.Second)})
		behind := r.run("k")
		pass(5 * time.Second)
		wantEqual(t, "handlers before the start time", len(r.handlers), 0)
		pass(time.Second)
		wantEqual(t, "handlers a second later", len(r.handlers), 1)
		r.nextIs(id).succeed("")
		r.nextIs(behind)
		pass(3 * time.Second)
		wantEqual(t, "state of a call without a key", r.get(unordered).GetState(), running)
	})
}

func TestAScheduledCallStartsOnAnyReplicaAndNeverEarly(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		job := &jobsv1.Job{Key: "k", StartTime: in(700 * time.Millisecond)}
		id := back.nextIs(front.once(job)).TicketID
		if began := front.get(id).GetAttempts()[0].GetStartTime().AsTime(); began.Before(job.GetStartTime().AsTime()) {
			t.Errorf("it began at %v, before %v", began, job.GetStartTime().AsTime())
		}
	})
}

func TestExpiryTakesEffectWithinASecondEvenWhilePaused(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		expiry := in(5 * time.Second)
		r.end(r.nextIs(r.once(&jobsv1.Job{Key: "touched", ExpireTime: expiry})), errPassing, retrying)
		r.nextIs(r.run("behind"))
		r.pause()
		r.once(&jobsv1.Job{Key: "untouched", ExpireTime: expiry})
		r.once(&jobsv1.Job{Key: "behind", ExpireTime: expiry})
		r.once(&jobsv1.Job{Key: "scheduled", StartTime: in(time.Second), ExpireTime: expiry})
		next := r.run("untouched")

		pass(5 * time.Second)
		r.wantFeed("", "")
		pass(time.Second)
		for key, state := range map[string]State{"touched": Exhausted, "untouched": Cancelled, "behind": Cancelled, "scheduled": Cancelled} {
			c := r.find(key)
			wantEqual(t, "state of "+key, c.State, state)
			wantEqual(t, "code of "+key, codes.Code(c.Ticket.GetFailure().GetCode()), codes.DeadlineExceeded)
		}
		wantMention(t, r.find("touched").Ticket.GetFailure().GetMessage(), "expired", errPassing.Error())
		r.resume()
		r.nextIs(next)
	})
}

func TestAWorkerThatIsFreeJustTooLateStartsNothing(t *testing.T) {
	onFakeTime(t, Config{Workers: 1}, func(t *testing.T, r *rig) {
		const left = 1010 * time.Millisecond // The alarm is not looked at for another 240 ms.
		busy := r.started("busy")
		id := r.once(&jobsv1.Job{Key: "k", ExpireTime: in(left)})
		pass(left + time.Microsecond)
		busy.succeed("")
		wantOutcomes(t, r.await(id, cancelled), "")
	})
}

func TestAnAttemptInProgressOutlastsTheExpiry(t *testing.T) {
	onFakeTime(t, Config{CallbackTimeout: 5 * time.Second}, func(t *testing.T, r *rig) {
		begin := func(key string) *handler { return r.nextIs(r.once(&jobsv1.Job{Key: key, ExpireTime: in(time.Second)})) }
		succeeds, fails := begin("succeeds"), begin("fails")
		r.deferAnswer(begin("answered"))
		r.deferAnswer(begin("stalls"))
		pass(3 * time.Second)
		r.wantFeed("", "")

		r.end(succeeds, nil, succeeded)
		r.end(fails, errPassing, failed)
		r.must(r.complete("answered", Answer{}))
		pass(3 * time.Second)
		r.wantFeed("", "succeeds:Succeeded fails:Exhausted answered:Succeeded stalls:Exhausted")
		wantEqual(t, "attempts after the expiry", len(r.handlers), 0)
	})
}

func TestAnExpiredCallRunsOnlyOnceItIsAmendedAndRetried(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		late := &jobsv1.Job{Key: "late", ExpireTime: in(-time.Second)}
		id := back.once(late)
		wantEqual(t, "state on arrival", front.get(id).GetState(), cancelled)
		wantEqual(t, "ticket of a repeat", front.once(late), id)

		front.pause()
		front.await(front.once(&jobsv1.Job{Key: "paused", ExpireTime: in(500 * time.Millisecond)}), cancelled)
		front.resume()

		touched := back.started("touched")
		back.end(touched, errPassing, retrying)
		front.must(front.amendByForce(&jobsv1.Job{Key: "touched", ExpireTime: in(500 * time.Millisecond)}))
		front.await(touched.TicketID, failed)

		for _, key := range []string{"late", "paused", "touched"} {
			expired := front.find(key)
			_, err := front.tickets.RetryTicket(front.ctx, &activev1.RetryTicketRequest{Id: expired.Ticket.GetId(), Force: true})
			wantError(t, err, codes.FailedPrecondition, "EXPIRED")
			wantMention(t, err.Error(), "amend")
			wantEqual(t, "state once amended", front.must(front.amendByForce(&jobsv1.Job{Key: key})).State, expired.State)
			back.nextIs(front.retry(expired.Ticket.GetId()).GetId())
		}
	})
}

func TestAScheduledCallCanBeCancelledMovedAndReopened(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		id := front.once(&jobsv1.Job{Key: "k", StartTime: in(time.Hour)})
		behind := front.run("k")
		wantSlice(t, "queued tickets", front.list(&listRequest{State: queued}), behind, id)
		wantEqual(t, "state", front.must(front.withdraw("k")).State, Cancelled)
		back.end(back.nextIs(behind), nil, succeeded)

		wantEqual(t, "waiting for", front.retry(id).GetWaitingFor(), activev1.Wait_WAIT_START_TIME)
		back.awaitClaimPass()
		wantEqual(t, "handlers before the start time", len(back.handlers), 0)
		wantEqual(t, "waiting for, once it is due", front.must(front.amend(&jobsv1.Job{Key: "k"})).Ticket.GetWaitingFor(), activev1.Wait_WAIT_WORKER)
		back.nextIs(id)
		front.wantFeed("", "k:Cancelled k:Queued")
	})
}

func TestAnImpossibleWindowNamesItsField(t *testing.T) {
	t.Parallel()
	r, soon := start(t, Config{Store: sqliteFile(t)}), in(time.Hour)
	for job, field := range map[*jobsv1.Job]string{
		{StartTime: soon, ExpireTime: soon}:                    "expire_time",
		{StartTime: soon, ExpireTime: in(time.Minute)}:         "expire_time",
		{ExpireTime: timestamppb.New(time.Time{})}:             "expire_time",
		{ExpireTime: &timestamppb.Timestamp{Seconds: 1 << 60}}: "expire_time",
		{StartTime: &timestamppb.Timestamp{Nanos: -1}}:         "start_time",
	} {
		_, err := r.jobs.Run(r.ctx, job)
		wantBadField(t, err, field)
	}
	wantSlice(t, "tickets", r.list(&listRequest{}))

	// These are how programs often write "at once" and "never".
	never := time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	r.nextIs(r.once(&jobsv1.Job{StartTime: timestamppb.New(time.Time{}), ExpireTime: timestamppb.New(never)}))
}

func TestATicketSaysWhatItIsWaitingFor(t *testing.T) {
	acrossReplicas(t, Config{Workers: 1, CallbackTimeout: time.Hour}, func(_ *testing.T, front, back *rig) {
		want := map[string]activev1.Wait{}
		want[back.end(back.started("done"), nil, succeeded).GetId()] = activev1.Wait_WAIT_UNSPECIFIED
		want[back.deferAnswer(back.started("deferred")).GetId()] = activev1.Wait_WAIT_CALLBACK
		want[back.end(back.started("failed"), errPassing, retrying).GetId()] = activev1.Wait_WAIT_RETRY
		retried := back.end(back.started("retried"), errPassing, retrying).GetId()
		want[back.started("running").TicketID] = activev1.Wait_WAIT_UNSPECIFIED
		want[front.run("running")] = activev1.Wait_WAIT_EARLIER_CALL
		want[front.once(&jobsv1.Job{Key: "scheduled", StartTime: in(time.Hour)})] = activev1.Wait_WAIT_START_TIME
		due := []string{front.run("due"), front.retry(retried).GetId()}

		check := func(ofDue activev1.Wait) {
			for _, id := range due {
				want[id] = ofDue
			}
			for id, wait := range want {
				wantEqual(front.t, "wait of "+front.get(id).GetKey(), front.get(id).GetWaitingFor(), wait)
			}
		}
		check(activev1.Wait_WAIT_WORKER)
		back.pause()
		front.eventually("the other replica knows of the pause", func() bool { return front.get(due[0]).GetWaitingFor() != activev1.Wait_WAIT_WORKER })
		check(activev1.Wait_WAIT_PAUSE)
	})
}
