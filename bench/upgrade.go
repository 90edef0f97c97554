package main

import (
	"context"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// upgrade times the migration of a store that the release wrote.
func (l *lab) upgrade(ctx context.Context) error {
	if err := l.buildRelease(ctx); err != nil {
		return err
	}
	t := newTable("Upgrading "+count(int64(l.Size))+" orders, half of them waiting", "store", "start to first answer, s",
		"orders that the release accepted meanwhile", "its slowest answer, ms")
	defer t.print()
	file, err := l.newStore(ctx, sqlite, "")
	if err != nil {
		return err
	}
	defer file.drop()
	if err := l.fillWithRelease(ctx, file); err != nil {
		return err
	}
	// PostgreSQL goes first, since it is filled from the file while the release can still read that.
	if l.onPostgres() {
		took, accepts, err := l.upgradeBesideRelease(ctx, file)
		if err != nil {
			return err
		}
		t.add(postgres.String(), number(took.Seconds()), count(int64(len(accepts))), number(slices.Max(accepts)))
	}
	took, err := l.timeStart(ctx, sqlite, file)
	if err == nil {
		t.add(sqlite.String(), number(took.Seconds()), "", "")
	}
	return err
}

// fillWithRelease leaves the first half of the orders confirmed, and the rest waiting in a paused pool.
func (l *lab) fillWithRelease(ctx context.Context, file store) error {
	log.Print("filling SQLite with the release")
	s, err := l.startBinary(ctx, l.release, sqlite, file, "--no-backend", "--workers=1024", roomForAll)
	if err != nil {
		return err
	}
	defer s.stop()
	half := int64(l.Size / 2)
	if _, err := drive(ctx, fillers, times(half), s.order); err != nil {
		return err
	}
	if err := s.await(ctx, succeeded, half); err != nil {
		return err
	}
	if err := s.pause(ctx); err != nil {
		return err
	}
	_, err = drive(ctx, fillers, times(half), s.order)
	return err
}

// upgradeBesideRelease also returns how long each order took that a released replica accepted during the migration.
func (l *lab) upgradeBesideRelease(ctx context.Context, file store) (took time.Duration, accepts sample, _ error) {
	st, err := l.newStore(ctx, postgres, "")
	if err != nil {
		return 0, nil, err
	}
	defer st.drop()
	if _, err := output(ctx, "", l.release, "copy", "--from", file.location, "--to", st.location); err != nil {
		return 0, nil, err
	}
	old, err := l.startBinary(ctx, l.release, postgres, st, "--no-backend", roomForAll)
	if err != nil {
		return 0, nil, err
	}
	defer old.stop()
	old.sent.Store(int64(l.Size))

	var upgraded atomic.Bool
	var group errgroup.Group
	group.Go(func() (err error) {
		first := times(1)
		accepts, err = drive(ctx, batchCallers, func() bool { return first() || !upgraded.Load() }, old.order)
		return err
	})
	group.Go(func() (err error) {
		defer upgraded.Store(true)
		took, err = l.timeStart(ctx, postgres, st)
		return err
	})
	err = group.Wait()
	return took, accepts, err
}

func (l *lab) timeStart(ctx context.Context, on engine, st store) (time.Duration, error) {
	began := time.Now()
	s, err := l.startReplica(ctx, on, st, noBackend...)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	return time.Since(began), nil
}
