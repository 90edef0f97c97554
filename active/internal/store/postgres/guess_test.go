package postgres

import (
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store/storetest"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// guesser is a replica that has one call running, and is about to end that and accept two more.
type guesser struct {
	*storetest.Driver
	store   *Store
	url     string
	other   *storetest.Driver
	running *call.Call
}

func newGuesser(t *testing.T) *guesser {
	g := &guesser{url: testenv.Postgres(t)}
	g.Driver, g.store = drive(t, g.url, "guesser")
	g.other, _ = drive(t, g.url, "other")
	g.running = g.Commit(g.Batch(1, storetest.Call(storetest.Put, "running"))).Started[0]
	return g
}

func (g *guesser) batch() *plan.Batch {
	batch := g.Batch(2, storetest.Call(storetest.Put, "new"), storetest.Call(storetest.Get, "looked up"))
	batch.Edits = []plan.Edit{{Name: g.running.Name(), Transition: storetest.Ending(call.End{Next: call.Succeeded}), Known: g.running}}
	return batch
}

// commitGuess guesses at once, with a clock that is off by some time.
func (g *guesser) commitGuess(off time.Duration) (planned *plan.Plan) {
	g.store.setClock(call.Time(testenv.Query[int64](g.T, g.url, `SELECT `+clock)).Add(off))
	g.store.plain, g.store.nextCount = plainStreak, time.Now().Add(time.Hour)
	batch := g.batch()
	g.Check(g.store.use(g.Context(), g.store.writer, func(conn *pgx.Conn) (err error) {
		planned, err = g.store.commitGuess(g.Context(), conn, batch, g.store.guess(batch))
		return err
	}))
	return planned
}

func (g *guesser) rows() string {
	return testenv.Query[string](g.T, g.url, `SELECT concat_ws(' ', (SELECT count(*) FROM orderd_calls), (SELECT count(*) FROM orderd_live),
		(SELECT count(*) FROM orderd_outcomes), (SELECT count(*) FROM orderd_tallies), (SELECT count(*) FROM orderd_unpublished))`)
}

// hold keeps a transaction open that has run a statement.
func (g *guesser) hold(statement string) {
	conn, err := pgx.Connect(g.Context(), g.url)
	g.Check(err)
	g.Cleanup(func() { conn.Close(g.Context()) })
	_, err = conn.Exec(g.Context(), `BEGIN; `+statement)
	g.Check(err)
}

// commitUntilRight allows for a busy machine, on which the guess of the clock can be late.
func (g *guesser) commitUntilRight() (planned *plan.Plan) {
	for try := 0; planned == nil; try++ {
		if planned = g.commitGuess(0); try == 50 {
			g.Fatal("every guess was refuted")
		}
	}
	return planned
}

func TestARightGuessIsStored(t *testing.T) {
	g := newGuesser(t)
	planned := g.commitUntilRight()
	for _, c := range append(planned.Started, planned.Finished...) {
		if stored := g.Stored(c); stored.State != c.State {
			t.Errorf("%q is stored in state %d, want %d", c.Key, stored.State, c.State)
		}
	}
	if len(planned.Started) != 2 || len(planned.Finished) != 1 {
		t.Errorf("%d calls started and %d finished, want 2 and 1", len(planned.Started), len(planned.Finished))
	}
}

func TestAWrongGuessStoresNothing(t *testing.T) {
	start := func(method, key string) func(*guesser) {
		return func(g *guesser) { g.other.Commit(g.other.Batch(1, storetest.Call(method, key))) }
	}
	for name, surprise := range map[string]func(*guesser){
		"the new key is taken":               func(g *guesser) { g.other.Edit(g.other.Add(storetest.Call(storetest.Put, "new"))[0], storetest.Cancel) },
		"the new call is not first in line":  start(storetest.Get, "looked up"),
		"a call waits behind the one to end": start(storetest.Get, "running"),
		"a call is due":                      func(g *guesser) { g.other.Add(storetest.Call(storetest.Put, "due")) },
		"the running call was asked to stop": func(g *guesser) { g.other.Edit(g.running, storetest.Cancel) },
		"a failover has reused its revision": func(g *guesser) { testenv.Exec(g.T, g.url, `UPDATE orderd_live SET detail = ''`) },
		"its row is locked":                  func(g *guesser) { g.hold(`SELECT FROM orderd_live FOR UPDATE`) },
		"a new call's object is locked": func(g *guesser) {
			g.hold(`SELECT pg_advisory_xact_lock(` + strconv.FormatInt(lockKey(g.batch().Arrivals[0]), 10) + `)`)
		},
		"a pause is under way":  func(g *guesser) { g.hold(`SELECT pg_advisory_xact_lock(` + pauseLock + `)`) },
		"the pool is paused":    func(g *guesser) { g.other.Pause(true) },
		"there is a new limit":  func(g *guesser) { g.other.Limit(&activev1.Limit{Method: storetest.Put, Paused: true}) },
		"the lease has run out": func(g *guesser) { g.Check(g.store.Renew(g.Context(), g.Owner, 0)) },
		"a later call was accepted meanwhile": func(g *guesser) {
			testenv.Exec(g.T, g.url, `INSERT INTO orderd_calls VALUES (9e18, false, false, '', '', '', '', '')`)
		},
		"the clock has stepped": nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, off := newGuesser(t), time.Second
			if surprise != nil {
				surprise(g)
				off = 0
			}
			sequence := g.store.sequence
			if before := g.rows(); g.commitGuess(off) != nil || g.rows() != before {
				t.Errorf("the guess was taken, or the counts of rows went from %s to %s", before, g.rows())
			}
			if g.store.sequence != sequence {
				t.Error("the sequence has kept the guessed time")
			}
		})
	}
}
