package run

import (
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/telemetry"
	"github.com/orderd/orderd/internal/fault"
)

func TestHowAnAttemptIsJudged(t *testing.T) {
	failed, unsent := errors.New("failed"), fault.New(codes.Unavailable, fault.Unsent, "refused")
	for name, test := range map[string]struct {
		report      pool.Report
		stoppedBy   error
		stopping    bool
		next        call.State
		cause       telemetry.Cause
		hadNoEffect bool
	}{
		"a success":                    {next: call.Succeeded},
		"a success despite a cancel":   {stoppedBy: errCancelled, next: call.Succeeded},
		"a later answer":               {report: pool.Report{Err: ErrDeferred}, next: call.Awaiting},
		"an error":                     {report: pool.Report{Err: failed}, next: call.Retrying, cause: telemetry.OtherError},
		"a refused connection":         {report: pool.Report{Err: unsent}, next: call.Retrying, cause: telemetry.Unreachable, hadNoEffect: true},
		"a rejection":                  {report: pool.Report{Err: fault.New(codes.FailedPrecondition, "NO", "no")}, next: call.Rejected, cause: telemetry.Rejected},
		"an error after a cancel":      {report: pool.Report{Err: failed}, stoppedBy: errCancelled, next: call.Cancelled},
		"an error after the drain":     {report: pool.Report{Err: failed}, stoppedBy: errReleased, next: call.Queued},
		"an error without the lease":   {report: pool.Report{Err: failed}, stoppedBy: errLeaseLost, next: call.Retrying},
		"a command that a signal ends": {report: pool.Report{Err: fault.ProcessFailure("killed")}, stopping: true, next: call.Queued},
		"a stall":                      {report: pool.Report{Ending: pool.Stalled}, next: call.Retrying, cause: telemetry.TimedOut},
		"a panic":                      {report: pool.Report{Ending: pool.Panicked}, next: call.Retrying, cause: telemetry.OtherError},
		"an eviction":                  {report: pool.Report{Ending: pool.Evicted}, next: call.Queued},
	} {
		r := New(Config{Inbox: commit.NewInbox(), Metrics: telemetry.NewMetrics(), Retries: call.Policy{MinPause: time.Second, MaxPause: time.Second}})
		r.Register(Method{Name: "m", Backends: map[string]Terms{"b": {MaxAttempts: 2}}})
		r.stopping.Store(test.stopping)
		a := &Attempt{Call: &call.Call{Method: "m", Backend: "b", Spent: 1}, runner: r, backend: r.backend(call.Backend{Method: "m", Name: "b"})}
		if test.stoppedBy != nil {
			a.cause.Store(&test.stoppedBy)
		}
		end := a.judge(test.report)
		if cause := causeOf(test.report.Err, end); end.Next != test.next || cause != test.cause || end.Unsent != test.hadNoEffect {
			t.Errorf("%s ends as %+v with the cause %q, want %+v", name, end, cause, test)
		}
	}
}
