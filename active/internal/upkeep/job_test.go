package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

const ms = time.Millisecond

var (
	quiet     = slog.New(slog.DiscardHandler)
	errBroken = errors.New("broken")
)

func TestWhenAJobsPassesBegin(t *testing.T) {
	woken := func() <-chan struct{} {
		signal := wake.NewSignal()
		signal.Raise()
		return signal
	}
	for name, test := range map[string]struct {
		job     Job
		takes   time.Duration
		more    bool
		failure error
		outage  error
		want    time.Duration // From the start of one pass to that of the next; zero for never.
	}{
		"an idle job":              {takes: 10 * ms, want: 260 * ms},
		"one with more to do":      {takes: 10 * ms, more: true, want: 10 * ms},
		"one that fails":           {takes: 10 * ms, more: true, failure: errBroken, want: 260 * ms},
		"one that is woken":        {job: Job{Wake: woken, Gap: 100 * ms}, takes: 10 * ms, want: 110 * ms},
		"one with a share":         {job: Job{Share: OneIn(10)}, takes: 10 * ms, more: true, want: 100 * ms},
		"one after a slow pass":    {job: Job{Share: OneIn(10)}, takes: 500 * ms, want: 1500 * ms},
		"one during an outage":     {takes: 10 * ms, outage: errBroken},
		"one that outlasts it too": {job: Job{DuringOutage: true}, takes: 10 * ms, outage: errBroken, want: 260 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithTimeout(t.Context(), 4*time.Second)
			defer stop()
			var starts []time.Duration
			began := time.Now()
			test.job.Interval, test.job.Pass = 250*ms, func(ctx context.Context) (bool, error) {
				if starts = append(starts, time.Since(began)); store.ClassOf(ctx) != store.Background {
					t.Error("a job reads in another class than Background")
				}
				time.Sleep(test.takes)
				return test.more, test.failure
			}
			(&Runner{Outage: func() error { return test.outage }, Logger: quiet}).Run(ctx, []Job{test.job})
			want := []time.Duration{0, test.want, 2 * test.want}
			if test.want == 0 {
				want = nil
			}
			if starts = starts[:min(len(starts), 3)]; !slices.Equal(starts, want) {
				t.Errorf("%s: the passes begin at %v, want %v", name, starts, want)
			}
		})
	}
}

func TestAJobCountsAsFailingUnlessAnOutageExplainsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken, down atomic.Bool
		errorIf := func(flag *atomic.Bool) error { return map[bool]error{true: errBroken}[flag.Load()] }
		runner := &Runner{Outage: func() error { return errorIf(&down) }, Logger: quiet}
		broken.Store(true)
		go runner.Run(t.Context(), []Job{
			{Name: "shaky", Interval: time.Second, DuringOutage: true, Pass: Whole(func(context.Context) error { return errorIf(&broken) })},
			{Name: "sound", Interval: time.Second, Pass: Whole(func(context.Context) error { return nil })},
		})
		expect := func(want time.Duration) {
			t.Helper()
			time.Sleep(time.Minute)
			synctest.Wait()
			if failing := runner.Failing(); len(failing) != 2 || failing["shaky"] != want || failing["sound"] != 0 {
				t.Errorf("the jobs have failed for %v, want %v of the first", failing, want)
			}
		}
		expect(time.Minute)
		expect(2 * time.Minute)
		down.Store(true)
		expect(0)
		down.Store(false)
		expect(time.Minute - time.Second)
		broken.Store(false)
		expect(0)
	})
}
