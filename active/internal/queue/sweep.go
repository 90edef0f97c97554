package queue

import (
	"context"
	"time"
)

const (
	sweepEvery = time.Second
	// sweepLimit keeps each delete short, since commits wait for it on SQLite.
	sweepLimit = 500
)

// keepSweeping deletes the calls that are past their retention.
func (q *Queue) keepSweeping(ctx context.Context) {
	for rest(ctx, sweepEvery) {
		for q.Failure() == nil && q.sweep(ctx) == sweepLimit { //nolint:revive // the condition does the work
		}
	}
}

func (q *Queue) sweep(ctx context.Context) int {
	swept, err := q.store.Sweep(ctx, q.store.Now().Add(-q.config.Retention), sweepLimit)
	if err != nil && ctx.Err() == nil {
		q.config.Logger.Warn("could not delete expired tickets", "error", err)
	}
	return swept
}
