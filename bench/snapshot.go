package main

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"
)

// snapshot runs two databases side by side. In one, a transaction that stays open
// keeps PostgreSQL from removing any dead row.
func (l *lab) snapshot(ctx context.Context) error {
	if !l.onPostgres() {
		return nil
	}
	var servers []*server
	for range 2 {
		s, err := l.startOrderd(ctx, postgres, "", noBackend...)
		if err != nil {
			return err
		}
		defer s.stop()
		if _, err := s.round(ctx, l.warmUp()); err != nil {
			return err
		}
		servers = append(servers, s)
	}
	holder, err := pgx.Connect(ctx, servers[1].store.location)
	if err != nil {
		return err
	}
	defer holder.Close(ctx)
	// It takes no transaction id, which would hold back the other database too.
	if _, err := holder.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"); err != nil {
		return err
	}

	before := servers[1].sent.Load()
	var orders sample // since the snapshot, after each round
	results, err := interleave(l.Rounds, servers, func(s *server) (round, error) {
		result, err := s.round(ctx, 2*l.Duration)
		if s == servers[1] {
			orders = append(orders, float64(s.sent.Load()-before))
		}
		return result, err
	})
	if err != nil {
		return err
	}
	if _, err := holder.Exec(ctx, "COMMIT"); err != nil {
		return err // it was not held to the end
	}

	free, held := sampleOf(results[0], rate), sampleOf(results[1], rate)
	shares := held.over(free)
	t := newTable("PostgreSQL with an old snapshot held open", "round", "orders since the snapshot", "orders/s without", "orders/s with", "share")
	for i := range shares {
		t.add(strconv.Itoa(i+1), number(orders[i]), number(free[i]), number(held[i]), number(shares[i]))
	}
	t.print()
	l.targets.add("PostgreSQL: share of throughput left under an old snapshot", "none", shares.String(), "")
	return nil
}
