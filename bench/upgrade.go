package main

import (
	"context"
	"log"
	"time"
)

// upgrade times the migration of a store that the baseline wrote.
func (l *lab) upgrade(ctx context.Context) error {
	if err := l.buildBaseline(ctx); err != nil {
		return err
	}
	t := newTable("Upgrading "+count(int64(l.Size))+" orders, half of them waiting", "store", "start to first answer, s")
	defer t.print()
	file, err := l.newStore(ctx, sqlite, "")
	if err != nil {
		return err
	}
	defer file.drop()
	if err := l.fillWithBaseline(ctx, file); err != nil {
		return err
	}
	// PostgreSQL goes first, since it is filled from the file while the baseline can still read that.
	if l.onPostgres() {
		took, err := l.upgradePostgres(ctx, file)
		if err != nil {
			return err
		}
		t.add(postgres.String(), number(took.Seconds()))
	}
	took, err := l.timeStart(ctx, sqlite, file)
	if err == nil {
		t.add(sqlite.String(), number(took.Seconds()))
	}
	return err
}

// fillWithBaseline leaves the first half of the orders confirmed, and the rest waiting in a paused pool.
func (l *lab) fillWithBaseline(ctx context.Context, file store) error {
	log.Print("filling SQLite with the baseline")
	s, err := l.startBinary(ctx, l.older, sqlite, file, "--no-backend", "--workers=1024", roomForAll)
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

func (l *lab) upgradePostgres(ctx context.Context, file store) (time.Duration, error) {
	st, err := l.newStore(ctx, postgres, "")
	if err != nil {
		return 0, err
	}
	defer st.drop()
	if _, err := output(ctx, "", l.older, "copy", "--from", file.location, "--to", st.location); err != nil {
		return 0, err
	}
	return l.timeStart(ctx, postgres, st)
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
