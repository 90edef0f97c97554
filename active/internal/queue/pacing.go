package queue

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/pool"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

// A trouble classifies a failed attempt by what it says about the backend.
type trouble string

const (
	rejected    trouble = "rejected"
	throttled   trouble = "throttled"
	unreachable trouble = "unreachable"
	timedOut    trouble = "timed_out"
	otherError  trouble = "other"
)

var troubles = []trouble{rejected, throttled, unreachable, timedOut, otherError}

// troubleOf returns "" for an attempt that succeeded, or that this process stopped.
func troubleOf(report pool.Report, end call.End) trouble {
	switch end.Outcome {
	case activev1.Outcome_OUTCOME_STALLED, activev1.Outcome_OUTCOME_TIMED_OUT:
		return timedOut
	case activev1.Outcome_OUTCOME_ERROR, activev1.Outcome_OUTCOME_PANICKED:
	default:
		return ""
	}
	switch reason := fault.ReasonOf(report.Err); {
	case end.Next == call.Rejected:
		return rejected
	case reason == fault.Throttled || codes.Code(end.Failure.GetCode()) == codes.ResourceExhausted:
		return throttled
	case reason == fault.Unreachable || reason == fault.Unsent:
		return unreachable
	default:
		return otherError
	}
}

// pace tells the method's pacer how an attempt went.
func (q *Queue) pace(c *call.Call, end call.End, why trouble) {
	switch m, t := q.methods[c.Method], (try{c.Seq, c.Group, c.Attempts == 1}); {
	case !m.Pace:
	case why == rejected || end.Next == call.Succeeded || end.Next == call.Awaiting:
		m.pacer.succeed(t, time.Now())
	case why != "" && m.pacer.fail(t, why == throttled, time.Now()):
		q.config.Logger.Warn("pacing starts: so many calls fail that the rest are slowed down, and further failures are logged at debug level",
			"method", m.Name, "cause", string(why), "reason", end.Failure.GetMessage())
	}
}

// endPacing lets the methods whose backends have recovered run at full speed.
func (q *Queue) endPacing(ctx context.Context) error {
	for _, m := range q.methods {
		if lasted, ended := m.pacer.end(time.Now()); ended {
			q.config.Logger.Info("pacing ends: calls succeed again", "method", m.Name, "after", lasted.Round(time.Second))
			q.inbox.requestPoll()
			m.owesWake = true
		}
		if m.owesWake {
			if err := q.wake(ctx, m.Name); err != nil {
				return err
			}
			m.owesWake = false
		}
	}
	return nil
}

// wake makes a method's retrying calls due now, after pacing has ended. A call whose
// handler asked for a pause still waits for that pause to end.
func (q *Queue) wake(ctx context.Context, method string) error {
	seqs, err := q.store.DueAfter(ctx, math.MaxInt64, q.store.Now())
	if err != nil {
		return err
	}
	return q.editEach(ctx, seqs, func(c *call.Call) *request {
		if c.Method != method {
			return nil
		}
		return newEdit(c, func(c *call.Call, now call.Time) (*call.Call, error) {
			if due := max(now, c.NotBefore); c.Resting(due) {
				return c.Retried(due), nil
			}
			return c, nil
		})
	})
}
