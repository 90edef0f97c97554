package active

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// slowCommits makes each commit take a time, which is how a test under synctest counts them.
func (r *rig) slowCommits(each time.Duration) {
	r.tapCommits(func(_ *plan.Batch, commit proceed) (*plan.Plan, error) {
		time.Sleep(each)
		return commit()
	})
}

// cancelAll cancels the calls side by side, and returns the function that waits until each has been answered OK.
func (r *rig) cancelAll(ids []string) (wait func()) {
	var callers sync.WaitGroup
	for _, id := range ids {
		callers.Go(func() {
			if _, err := r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id}); err != nil {
				r.t.Errorf("a cancel got %v", err)
			}
		})
	}
	return callers.Wait
}

func TestACrowdOfChangesHoldsUpNoResult(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		h := r.started("running")
		r.pause()
		ids := r.flood(2000, distinctKeys)
		r.slowCommits(time.Second)
		wait := r.cancelAll(ids)
		synctest.Wait()

		began := time.Now()
		h.succeed("")
		r.await(h.TicketID, succeeded)
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("the result waited for %v, at a commit a second", took)
		}
		wait()
	})
}

func TestChangesToLargeCallsHoldUpNoSmallOne(t *testing.T) {
	onFakeTime(t, Config{CallbackTimeout: time.Hour}, func(t *testing.T, r *rig) {
		r.deferAnswer(r.started("small"))
		r.pause()
		ids := r.flood(300, func(i int) *jobsv1.Job {
			job := distinctKeys(i)
			job.Name = strings.Repeat("x", 64<<10)
			return job
		})
		r.tapCommits(func(_ *plan.Batch, commit proceed) (*plan.Plan, error) {
			time.Sleep(time.Second)
			planned, err := commit()
			if err == nil && len(planned.Updates) > 18 { // A megabyte holds 16 of them.
				t.Errorf("one commit has read %d calls", len(planned.Updates))
			}
			return planned, err
		})
		wait := r.cancelAll(ids)
		synctest.Wait()

		began := time.Now()
		r.must(r.complete("small", receipt("")))
		if took := time.Since(began); took > 3*time.Second {
			t.Errorf("the small call's answer waited for %v, at a commit a second", took)
		}
		wait()
	})
}

func TestOverdueAnswersHoldUpNoStartTime(t *testing.T) {
	const overdue, commitTime = 4000, 200 * time.Millisecond
	onFakeTime(t, Config{CallbackTimeout: 10 * time.Second}, func(t *testing.T, r *rig) {
		for i := range overdue / 500 { // They come due over two seconds.
			jobs := make([]proto.Message, 500)
			for j := range jobs {
				jobs[j] = distinctKeys(500*i + j)
			}
			r.runtime.Submit(r.ctx, onceMethod, jobs)
			pass(time.Second / 4)
		}
		start := in(9*time.Second + time.Second/8)
		id := r.once(&jobsv1.Job{Key: "punctual", StartTime: start})
		r.slowCommits(commitTime)
		ticket := r.awaitThat(id, "started", func(ticket *activev1.Ticket) bool { return ticket.GetAttemptCount() > 0 })
		if late := ticket.GetAttempts()[0].GetStartTime().AsTime().Sub(start.AsTime()); late > 6*commitTime {
			t.Errorf("it started %v late, when a commit takes %v", late, commitTime)
		}
		r.tapCommits(nil)
	}, handledBy(func(context.Context, *jobsv1.Job) error { return ErrDeferred }))
}

func TestCrowdingIsNotLoggedAsAFailedStore(t *testing.T) {
	var log bytes.Buffer
	onFakeTime(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(t *testing.T, r *rig) {
		wantError(t, r.runtime.rpcError(r.ctx, store.ErrCrowded), codes.Unavailable, "STORE_UNAVAILABLE")
		r.stop()
		wantEqual(t, "the log", log.String(), "")
	})
}

func TestAnImportsStartTimeHoldsUpNoLaterOne(t *testing.T) {
	const commitTime = 200 * time.Millisecond
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		jobs := make([]proto.Message, 4000)
		for i := range jobs {
			jobs[i] = &jobsv1.Job{Key: strconv.Itoa(i), Owner: "import", StartTime: in(time.Second)}
		}
		r.runtime.Submit(r.ctx, onceMethod, jobs)
		start := in(2 * time.Second)
		id := r.once(&jobsv1.Job{Key: "punctual", StartTime: start})
		r.slowCommits(commitTime)
		ticket := r.await(id, succeeded)
		if late := ticket.GetAttempts()[0].GetStartTime().AsTime().Sub(start.AsTime()); late > 6*commitTime {
			t.Errorf("it started %v late, when a commit takes %v", late, commitTime)
		}
		r.tapCommits(nil)
	}, handledBy(succeedAtOnce))
}
