package queue

import (
	"context"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

const (
	sweepEvery    = time.Second
	maintainEvery = time.Second
	// sweepLimit keeps each delete short, since commits wait for it on SQLite.
	sweepLimit = 500
)

// every runs one bounded pass after another, with a rest before each, until ctx ends.
func (q *Queue) every(ctx context.Context, pause time.Duration, trouble string, pass func(context.Context) error) {
	for rest(ctx, pause) {
		q.warn(ctx, trouble, pass(ctx))
	}
}

// warn logs the error of a background job, unless an outage or a shutdown explains it.
func (q *Queue) warn(ctx context.Context, trouble string, err error) {
	if err != nil && ctx.Err() == nil && q.Failure() == nil {
		q.config.Logger.Warn(trouble, "error", err)
	}
}

// sweep deletes the calls, events and audit entries that are past their retention.
func (q *Queue) sweep(ctx context.Context) (err error) {
	for more := true; more && q.Failure() == nil; {
		now := q.store.Now()
		more, err = q.store.Sweep(ctx, store.Cutoffs{
			Calls: now.Add(-q.config.Retention), Events: now.Add(-q.config.EventRetention), Audit: now.Add(-q.config.AuditRetention),
		}, sweepLimit)
	}
	return err
}

// storeProgress stores the progress notes that have changed.
func (q *Queue) storeProgress(ctx context.Context) error {
	var edits []*request
	for _, a := range q.attempts.bySequence() {
		if note := a.progress(); note != a.latest.Load().Progress && !a.ended.Load() && q.Failure() == nil {
			edits = append(edits, a.edit(func(c *call.Call, _ call.Time) *call.Call { return c.WithProgress(note) }))
		}
	}
	return q.askAll(ctx, edits)
}
