package postgres

import (
	"strconv"
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// Statements are planned while the tables are known to be empty, and then meet a backlog.
func TestNoStatementReadsTheBacklog(t *testing.T) {
	const backlog = 20_000
	url := testenv.Postgres(t)
	d, s := drive(t, url+"&pool_max_conns=1", "owner")
	testenv.Exec(t, url, `
		ALTER TABLE orderd_calls SET (autovacuum_enabled = false);
		ALTER TABLE orderd_live SET (autovacuum_enabled = false);
		ALTER TABLE orderd_outcomes SET (autovacuum_enabled = false)`)
	testenv.Exec(t, url, `VACUUM ANALYZE`)
	d.Limit(&activev1.Limit{Method: storetest.Put, Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxRunning: 9, MaxUnfinished: 1 << 30})
	d.Limit(&activev1.Limit{Method: storetest.Put, Scope: &activev1.Limit_Group{Group: "0"}, Paused: true, MaxUnfinished: 9})
	exercise(d, s, "before")

	testenv.Exec(t, url, `
		INSERT INTO orderd_calls SELECT n, true, true, n, '`+storetest.Put+`', n, n % 2, '', '', n FROM generate_series(1, 2 * `+strconv.Itoa(backlog)+`) n;
		INSERT INTO orderd_live SELECT seq, 1, 1, 9e18, 1, 1, 3, false, method, key, '', '', 9e18 FROM orderd_calls WHERE seq % 4 = 0 AND seq < 1e9;
		INSERT INTO orderd_live SELECT seq, 1, 1, 1, 0, 0, 1, false, method, key, '', '', 0, grp FROM orderd_calls WHERE seq % 4 = 2 AND seq < 1e9;
		INSERT INTO orderd_outcomes SELECT seq, 1, 1, 9e18, 1, 1, 4, false, false, method, '' FROM orderd_calls WHERE seq % 2 = 1 AND seq < 1e9;
		UPDATE orderd_outcomes SET once = true, finished = seq, erased = true WHERE seq % 4 = 1 AND seq < 1e9;
		INSERT INTO orderd_audit (time, seq, actor, rpc, ticket, key, note) SELECT 9e18, seq, '', '', '', '', 'note' FROM orderd_calls WHERE seq < 1e9;
		INSERT INTO orderd_feed (number, time) SELECT seq + 100, 9e18 FROM orderd_calls WHERE seq < 1e9;
		INSERT INTO orderd_tallies VALUES (0, 0, 1, '`+storetest.Put+`');
		SELECT pg_stat_force_next_flush()`)
	before := rowsRead(d, s)
	exercise(d, s, "after")
	for name, rows := range rowsRead(d, s) {
		if read := rows - before[name]; read > backlog/20 {
			t.Errorf("%d rows were read from %s", read, name)
		}
	}
}

// exercise runs every statement that a busy server does.
func exercise(d *storetest.Driver, s *Store, key string) {
	put := storetest.Call(storetest.Put, key)
	put.Group = "unpaused"
	d.Add(append(storetest.Of("0"), put, storetest.Call(storetest.Get, key))...)
	running := d.Claim(1)[0]
	noted := d.Edit(running, storetest.Note("note"))
	failed := d.End(noted, call.Exhausted)
	d.Edit(failed, storetest.Retry)
	d.End(d.Claim(1)[0], call.Succeeded)
	d.End(d.Claim(1)[0], call.Succeeded)
	d.Edits(plan.Edit{Name: call.Name{Method: storetest.Put, Key: key}, Transition: storetest.Erase})
	d.Adjust(plan.Subscribe(storetest.Get, "cursor"))

	ctx := d.Context()
	check := func(_ any, err error) { d.Check(err) }
	d.Stored(running)
	check(s.Get(ctx, call.Name{Method: storetest.Put, Key: key}))
	check(s.GetMany(ctx, []int64{running.Seq, 7}, 1<<20))
	check(s.Claims(ctx, d.Owner))
	check(s.Stats(ctx))
	d.Check(s.Outlines(ctx, store.Oldest{Method: storetest.Put, State: call.Retrying, NotOf: []string{"1"}, Limit: 10}, func(*call.Call) {}))
	check(s.Versions(ctx, []int64{running.Seq}))
	check(s.Sweep(ctx, store.Cutoffs{Calls: s.Now(), Events: 1}, 10))
	check(s.Search(ctx, store.Alarms{Now: s.Now(), Limit: 10}))
	check(s.Search(ctx, store.Related{Keys: []string{key, "7"}}))
	check(s.Search(ctx, store.OfGroup{Group: "nobody"}))
	check(s.Search(ctx, store.Erasable{Method: storetest.Put, Before: s.Now(), Limit: 10}))
	check(s.Audit(ctx, store.AuditFilter{Limit: 5}))
	check(s.Audit(ctx, store.AuditFilter{Ticket: running.ID, Limit: 5}))
	last, err := s.Publish(ctx)
	d.Check(err)
	check(s.Entries(ctx, last.Number, 10))
	for _, filter := range []store.Filter{
		{}, {Key: "7"}, {Key: "7", Group: "1"}, {Group: "1"}, {Group: "nobody"}, {Method: storetest.Put}, {Method: storetest.Get},
		{Person: "nobody"}, {Method: storetest.Put, Person: "7", Group: "1"}, {Method: storetest.Put, Backend: "idle"}, {Backend: call.DefaultBackend},
		{States: []call.State{call.Retrying}}, {States: []call.State{call.Rejected, call.Running}}, {Since: s.Now()},
		{Method: storetest.Put, Group: "1", States: []call.State{call.Succeeded}},
		{Method: storetest.Put, Group: "1", States: []call.State{call.Exhausted}},
		{Method: storetest.Put, FinishedSince: running.AcceptTime(), FinishedUntil: s.Now()},
		{Method: storetest.Put, Group: "1", FinishedSince: running.AcceptTime()},
	} {
		filter.Limit = 5
		check(s.List(ctx, filter))
	}
}

// rowsRead returns how many rows scans have read from each table and index.
func rowsRead(d *storetest.Driver, s *Store) map[string]int64 {
	for _, pool := range s.pools() {
		_, err := pool.Exec(d.Context(), `SELECT pg_stat_force_next_flush()`)
		d.Check(err)
	}
	rows, err := s.readers.Query(d.Context(), `
		SELECT relname, seq_tup_read FROM pg_stat_user_tables
		UNION ALL SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes`)
	d.Check(err)
	defer rows.Close()
	read := map[string]int64{}
	for rows.Next() {
		var name string
		var count int64
		d.Check(rows.Scan(&name, &count))
		read[name] = count
	}
	d.Check(rows.Err())
	return read
}

func TestAClaimReadsOnlyTheGroupsThatItServes(t *testing.T) {
	const groups = 20_000
	url := testenv.Postgres(t)
	d, s := drive(t, url+"&pool_max_conns=1", "owner")
	d.Claim(1)
	testenv.Exec(t, url, `
		INSERT INTO orderd_calls SELECT n, false, false, n, '`+storetest.Put+`', '', n, '', '' FROM generate_series(1, `+strconv.Itoa(groups)+`) n;
		INSERT INTO orderd_live SELECT seq, 1, 1, 1, 0, 0, 1, false, method, NULL, '', '', 0, grp FROM orderd_calls;
		INSERT INTO orderd_tallies VALUES (`+strconv.Itoa(groups)+`, 0, 0, '`+storetest.Put+`');
		SELECT pg_stat_force_next_flush()`)
	before := rowsRead(d, s)
	d.ExpectGroups(d.Claim(2), "1 10")
	d.ExpectGroups(d.Claim(2), "100 1000")
	for name, rows := range rowsRead(d, s) {
		if read := rows - before[name]; read > 50 {
			t.Errorf("%d rows were read from %s", read, name)
		}
	}
}

func TestAGuessIsCheckedWithoutReadingTheStore(t *testing.T) {
	const history = 20_000
	g := newGuesser(t)
	testenv.Exec(t, g.url, `ANALYZE`)
	g.commitGuess(time.Hour) // The statements are planned while the store is nearly empty.
	testenv.Exec(t, g.url, `
		INSERT INTO orderd_calls SELECT n, true, true, n, '`+storetest.Put+`', n, n, '', '' FROM generate_series(1, `+strconv.Itoa(history)+`) n;
		INSERT INTO orderd_live SELECT seq, 1, 1, 9e18, 1, 1, 3, false, method, key, '', '', 9e18 FROM orderd_calls WHERE seq < 1e9;
		SELECT pg_stat_force_next_flush()`)
	before := rowsRead(g.Driver, g.store)
	g.commitUntilRight()
	for name, rows := range rowsRead(g.Driver, g.store) {
		if read := rows - before[name]; read > history/20 {
			t.Errorf("%d rows were read from %s", read, name)
		}
	}
}

func TestAPausedPoolReadsNoLane(t *testing.T) {
	d, s := drive(t, testenv.Postgres(t)+"&pool_max_conns=1", "owner")
	d.Add(storetest.Of("a b")...)
	d.ExpectGroups(d.Claim(1), "a")
	d.Pause(true)
	before := rowsRead(d, s)
	d.ExpectGroups(d.Claim(1), "")
	d.ExpectGroups(d.Claim(1), "")
	if read := rowsRead(d, s)["orderd_live_in_turn"] - before["orderd_live_in_turn"]; read > 0 {
		t.Errorf("%d rows were read from the lanes", read)
	}
	d.Pause(false)
	d.ExpectGroups(d.Claim(1), "b")
}
