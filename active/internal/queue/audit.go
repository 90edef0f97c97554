package queue

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// inspect is the loop's periodic work. It runs between commits, so what it reads
// from the store is never behind what this process knows.
func (l *loop) inspect(ctx context.Context) {
	l.inbox.requestPoll()
	if l.Failure() != nil {
		return
	}
	for _, a := range l.attempts.all() {
		if note := a.progress(); note != a.latest.Progress {
			l.inbox.addEdits(&edit{base: a.latest, transition: whileRunning(a.Call.Attempts,
				func(call *store.Call, _ store.Time) *store.Call { return call.WithProgress(note) })})
		}
	}

	began := time.Now()
	if began.Before(l.nextAudit) {
		return
	}
	auditing, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	doubtful, err := l.audit(auditing)
	if err == nil {
		// An old snapshot on PostgreSQL makes audits slow. They get a tenth of the loop.
		l.nextAudit = began.Add(min(10*time.Since(began), storeTimeout))
		err = l.reconcile(auditing, doubtful)
	}
	if err != nil {
		l.fail(ctx, work{}, err)
	}
}

// audit stops the attempts here that have no stored claim, and returns the
// attempt number of each stored claim that is not as this process knows it.
func (l *loop) audit(ctx context.Context) (doubtful map[int64]int32, err error) {
	stats, err := l.store.Stats(ctx)
	if err != nil {
		return nil, err
	}
	l.backlog = stats.Tally
	claims, err := l.store.Claims(ctx, l.claimant.Owner)
	if err != nil {
		return nil, err
	}

	doubtful = map[int64]int32{}
	confirmed := make(map[*Attempt]bool, len(claims))
	for _, claim := range claims {
		a := l.attempts.of(claim.Seq)
		ours := a != nil && a.Call.Attempts == claim.Attempt
		if ours {
			confirmed[a] = true
		}
		if !ours || claim.Revision != a.latest.Revision {
			doubtful[claim.Seq] = claim.Attempt
		}
	}
	for _, a := range l.attempts.all() {
		if !confirmed[a] {
			l.attempts.remove(a)
		}
	}
	return doubtful, nil
}

// reconcile reads the calls behind doubtful claims and acts on them. After a
// tick it leaves the rest to the next audit, so that commits go on meanwhile.
func (l *loop) reconcile(ctx context.Context, doubtful map[int64]int32) error {
	began := time.Now()
	for seqs := range slices.Chunk(slices.Collect(maps.Keys(doubtful)), maxBatch) {
		calls, err := l.store.GetAll(ctx, seqs)
		if err != nil {
			return err
		}
		for _, call := range calls {
			l.observe(call)
			if call.Runs(doubtful[call.Seq]) && l.attempts.of(call.Seq) == nil {
				l.recover(call)
			}
		}
		if time.Since(began) > tick {
			break
		}
	}
	return nil
}

// recover ends an attempt that is stored as running, and that nobody runs.
func (l *loop) recover(call *store.Call) {
	end := released() // claimed by a commit whose reply was lost, and so never started
	if call.Owner != l.claimant.Owner {
		end = l.failed(call, activev1.Outcome_OUTCOME_LOST, codes.Unavailable, lostMessage)
	}
	l.inbox.addEdits(&edit{base: call, transition: ending(call.Attempts, end), done: func(_ *store.Call, err error) {
		if err == nil {
			l.report(call, end, logger(l.config.Logger, call, spanOf(call)))
		}
	}})
}

// whileRunning makes a transition that only the running attempt may make.
func whileRunning(attempt int32, next func(*store.Call, store.Time) *store.Call) Transition {
	return func(call *store.Call, now store.Time) (*store.Call, error) {
		if !call.Runs(attempt) {
			return nil, errSuperseded
		}
		return next(call, now), nil
	}
}

func ending(attempt int32, end store.End) Transition {
	return whileRunning(attempt, func(call *store.Call, now store.Time) *store.Call { return call.Ended(end, now) })
}
