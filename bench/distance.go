package main

import (
	"context"
	"time"

	"github.com/orderd/orderd/internal/testenv"
)

// roundTrip is what a database in another zone of a cloud adds to each exchange.
const roundTrip = 2 * time.Millisecond

// distance compares orderd with the baseline when PostgreSQL is a network away.
func (l *lab) distance(ctx context.Context) error {
	if !l.onPostgres() {
		return nil
	}
	if err := l.buildBaseline(ctx); err != nil {
		return err
	}
	contenders := []contender{{"orderd", postgres, true}, {baseline, postgres, true}}
	results, err := interleave(l.Rounds, contenders, func(c contender) (round, error) { return l.freshRound(ctx, c) })
	if err != nil {
		return err
	}
	ours, older := sampleOf(results[0], rate), sampleOf(results[1], rate)
	t := newTable("PostgreSQL "+roundTrip.String()+" away", "orderd, orders/s", "the baseline", "times the baseline")
	t.add(ours.String(), older.String(), ours.over(older).String())
	t.print()
	l.judgeLead(postgres, roundTrip.String()+" away, times the baseline", ours.over(older), atLeast(1.5))
	return nil
}

// startFar runs a build of orderd that reaches its database through a relay.
func (l *lab) startFar(ctx context.Context, binary string, st store) (*server, error) {
	relay, stop, err := testenv.StartRelay(st.location)
	if err != nil {
		return nil, err
	}
	relay.Delay(roundTrip / 2)
	st.location = relay.URL
	s, err := l.startBinary(ctx, binary, postgres, st, noBackend...)
	if err != nil {
		stop()
		return nil, err
	}
	s.cleanups = append(s.cleanups, stop)
	return s, nil
}
