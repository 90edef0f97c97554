package active

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
)

// nextWork returns the next handler, which must be for a step, such as "b", or its undoing, such as "-b".
func (r *rig) nextWork(want string) *handler {
	r.t.Helper()
	h := r.next()
	if step, undo := strings.CutPrefix(want, "-"); h.Steps.At != step || undo != (h.Steps.UndoesWorkID != "") {
		r.t.Fatalf("started %+v, want %s", h.Steps, want)
	}
	return h
}

func TestWhatGoesWrongInAnUndoingIsCounted(t *testing.T) {
	metrics := prometheus.NewRegistry()
	onFakeTime(t, Config{Metrics: metrics, MaxAttempts: 1, CallbackTimeout: time.Hour}, func(t *testing.T, r *rig) {
		r.once(&jobsv1.Job{Key: "k"})
		r.nextWork("a").succeed("")
		shipping := r.nextWork("b")
		r.deferAnswer(shipping)
		r.must(r.refund("k"))
		for _, err := range []error{errPassing, errFinal} {
			r.end(r.nextWork("-a"), err, retrying)
			r.retry(shipping.TicketID)
		}
		undoing := r.nextWork("-a")
		for range 2 {
			r.must(r.complete("k", Answer{WorkID: shipping.WorkID}))
		}
		r.end(undoing, nil, cancelled)
		r.must(r.complete("k", Answer{WorkID: undoing.WorkID}))
		wantEqual(t, "the step that was done too late", r.find("k").Steps.List[1].State, StepDone)
		wantMention(t, r.scrape(metrics), `orderd_late_answers_total{method="`+onceMethod+`"} 1`,
			`orderd_undo_failures_total{backend="a",method="`+onceMethod+`"} 2`, `orderd_undo_failures_total{backend="b",method="`+onceMethod+`"} 0`)
	}, inSteps(UndoSend, UndoNever))
}

func TestExpiryUndoesAStepThatAwaitsItsAnswer(t *testing.T) {
	onFakeTime(t, Config{CallbackTimeout: time.Hour}, func(t *testing.T, r *rig) {
		began := time.Now()
		r.once(&jobsv1.Job{Key: "k", ExpireTime: in(10 * time.Second)})
		r.deferAnswer(r.nextWork("a"))
		pass(9 * time.Second)
		wantEqual(t, "handlers before the expiry", len(r.handlers), 0)
		wantOutcomes(t, r.end(r.nextWork("-a"), nil, cancelled), "cancelled succeeded")
		wantEqual(t, "the time taken", time.Since(began).Truncate(time.Second), 10*time.Second)
	}, inSteps(UndoSend, UndoNever))
}

func TestACancelThroughAnotherReplicaLeavesTheAttemptToEnd(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		id := front.once(&jobsv1.Job{Key: "k"})
		back.nextWork("a").succeed("")
		h := back.nextWork("b")
		wantEqual(t, "undoing", front.must(front.withdraw("k")).Steps.Undoing, true)
		back.check(back.runtime.runner.Reconcile(back.ctx))
		back.check(h.ctx.Err())
		h.succeed("")
		back.nextWork("-b").succeed("")
		back.nextWork("-a").succeed("")
		wantOutcomes(t, front.await(id, cancelled), "succeeded succeeded succeeded succeeded")
		front.wantFeed("", "k:Cancelled")
	}, inSteps(UndoSend, UndoSend, UndoNever))
}

func TestARestoredCallCountsAsSentEveryStep(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store}, inSteps(UndoSend, UndoSend, UndoNever))
		r.pause()
		id := r.once(&jobsv1.Job{Key: "old"})
		if r.stop(); isPostgres(store) {
			r.config.StartPaused = true // as after a restore from archived WAL
		} else {
			r.config.Store = sqliteFile(t)
			r.check(Backup(r.ctx, store, r.config.Store))
		}
		r = r.restart()
		r.once(&jobsv1.Job{Key: "new", StartTime: farAhead})
		_, err := r.amend(&jobsv1.Job{Key: "old", StartTime: farAhead})
		r.check(err)
		r.resume()

		r.config.StartPaused = false
		r = r.restart() // The doubt outlasts the pause and the process.
		wantEqual(t, "a call from after the restore", r.must(r.withdraw("new")).State, Cancelled)
		wantError(t, errorOf(r.withdraw("old")), codes.FailedPrecondition, "ALREADY_STARTED")
		r.cancel(id)
		r.nextWork("-b").succeed("")
		r.end(r.nextWork("-a"), nil, cancelled)
	})
}

func TestACallThatHasLostItsStepsFails(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store}, inSteps(UndoSend, UndoSend, UndoNever))
		id := r.once(&jobsv1.Job{Key: "k"})
		first := r.nextWork("a")
		r.pause()
		r.end(first, nil, queued)
		execSQL(t, store, `UPDATE calls SET detail = x'ff'`, `UPDATE orderd_live SET detail = '\xff'`)
		r = r.restart()
		r.resume()
		wantEqual(t, "code", codes.Code(r.await(id, failed).GetFailure().GetCode()), codes.DataLoss)
		wantEqual(t, "handlers", len(r.handlers), 0)
		wantError(t, errorOf(r.refund("k")), codes.FailedPrecondition, "DAMAGED")
		wantEqual(t, "settled by hand", r.must(r.complete("k", Answer{})).State, Succeeded)
	})
}

func TestStepsNeedNamesOfTheirOwn(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	for _, steps := range [][]Step{{{}}, {{Name: "a"}, {Name: "a"}}} {
		if r.runtime.Route(onceMethod, Routes{Steps: steps}) == nil {
			t.Errorf("the steps %v were taken", steps)
		}
	}
}
