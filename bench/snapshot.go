package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
)

// snapshot drains the same backlog in two databases. In one, a transaction that
// stays open keeps PostgreSQL from removing any dead row.
func (l *lab) snapshot(ctx context.Context) error {
	if !l.onPostgres() {
		return nil
	}
	backlog := l.shapeOf(kindNamed("waiting"))
	free, err := l.startBig(ctx, postgres, backlog)
	if err != nil {
		return err
	}
	defer free.stop()
	held, err := l.startBig(ctx, postgres, backlog)
	if err != nil {
		return err
	}
	defer held.stop()

	holder, err := pgx.Connect(ctx, held.store.location)
	if err != nil {
		return err
	}
	defer holder.Close(ctx)
	// It takes no transaction id, which would hold back the other database too.
	if _, err := holder.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"); err != nil {
		return err
	}
	log.Printf("draining behind a snapshot for %s", l.SnapshotAge)
	taken := time.Now()
	behind, err := held.drain(ctx, func(drained int64) bool {
		// The other database may be faster, so leave the rounds twice what they need at this rate.
		age := time.Since(taken)
		reserve := 2 * float64(drained) / age.Seconds() * float64(l.Rounds) * l.Duration.Seconds()
		return age < l.SnapshotAge && drained+int64(reserve) < backlog.n
	})
	if err != nil {
		return err
	}
	if _, err := free.drain(ctx, func(drained int64) bool { return drained < behind }); err != nil {
		return err
	}
	if err := sleep(ctx, l.SnapshotAge-time.Since(taken)); err != nil {
		return err
	}

	rates, err := interleave(l.Rounds, []*bigStore{free, held}, func(b *bigStore) (float64, error) {
		start := time.Now()
		drained, err := b.drain(ctx, func(int64) bool { return time.Since(start) < l.Duration })
		return float64(drained) / time.Since(start).Seconds(), err
	})
	if err != nil {
		return err
	}
	if _, err := holder.Exec(ctx, "COMMIT"); err != nil {
		return err // it was not held to the end
	}

	without, with := sample(rates[0]), sample(rates[1])
	title := fmt.Sprintf("%s, drained behind a snapshot that is %s old", backlog, l.SnapshotAge)
	t := newTable(title, "drained before the rounds", "orders/s without", "orders/s with", "share")
	t.add(count(behind), without.String(), with.String(), with.over(without).String())
	t.print()
	l.judge(postgres, title+", share of the rate without", with.over(without), atLeast(0.5))
	return nil
}

// drain runs the pool for as long as more says so, and returns how many orders it finished.
func (b *bigStore) drain(ctx context.Context, more func(drained int64) bool) (int64, error) {
	before, err := b.count(ctx, succeeded)
	if err != nil {
		return 0, err
	}
	if err := b.resume(ctx); err != nil {
		return 0, err
	}
	for finished, moved := before, time.Now(); ; {
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return 0, err
		}
		now, err := b.count(ctx, succeeded)
		if now > finished {
			finished, moved = now, time.Now()
		}
		switch {
		case err != nil:
			return 0, err
		case finished >= b.shape.n:
			return 0, errors.New("the backlog ran out: raise --size, or lower --rounds or --duration")
		case time.Since(moved) > patience:
			return 0, fmt.Errorf("stuck after %d orders", finished)
		case !more(finished - before):
			return finished - before, b.pause(ctx)
		}
	}
}
