package postgres

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

func TestAClaimBehindAnOldSnapshotVisitsNoDeadRowAndMissesNoCall(t *testing.T) {
	const dead = 20_000
	url := testenv.Postgres(t)
	d, s := drive(t, url+"&pool_max_conns=1", "owner")
	other, _ := drive(t, url, "other")
	d.Add(storetest.Of("a a")...)
	mine, theirs := d.Claim(1)[0], other.Claim(1)[0]
	waiting := d.Add(storetest.Of("a")...)

	testenv.Exec(t, url, `INSERT INTO orderd_live SELECT n, 1, 1, 1, 0, 0, 1, false, '`+storetest.Put+`', NULL, '', '', 0, 'a' FROM generate_series(1, `+strconv.Itoa(dead)+`) n`)
	dump, err := pgx.Connect(t.Context(), url)
	d.Check(err)
	defer dump.Close(t.Context())
	_, err = dump.Exec(t.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1`)
	d.Check(err)
	testenv.Exec(t, url, `DELETE FROM orderd_live WHERE seq < 1e9`)
	findFronts := func() {
		s.fronts.next = time.Time{}
		d.Check(s.findFronts(d.Context(), 0))
	}
	findFronts()

	before := rowsRead(d, s)["orderd_live_turns"]
	d.Expect(d.Claim(1), waiting...)
	if read := rowsRead(d, s)["orderd_live_turns"] - before; read > dead/20 {
		t.Errorf("the claim read %d index entries", read)
	}
	d.End(mine, call.Queued)
	d.Expect(d.Claim(1), mine)
	findFronts()
	other.End(theirs, call.Queued)
	findFronts()
	d.Expect(d.Claim(1), theirs)
}

// As after a step back of the clock, the later call is due first.
func TestAFrontHidesNoCallThatIsDueBeforeAnEarlierOne(t *testing.T) {
	url := testenv.Postgres(t)
	d, s := drive(t, url, "owner")
	calls := d.Add(storetest.Of("a a")...)
	testenv.Exec(t, url, `UPDATE orderd_live SET due = due - 3600e6 WHERE seq = `+strconv.FormatInt(calls[1].Seq, 10))
	d.Check(s.findFronts(d.Context(), 0))
	d.Expect(d.Claim(2), calls[1], calls[0])
}

func TestAFrontThatIsNotFoundAgainExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lane := plan.Lane{Backend: call.Backend{Method: storetest.Put}}
		f := fronts{found: map[call.Backend]call.Time{lane.Backend: 7}, next: time.Now()}
		fresh := f.ofLane(lane)
		time.Sleep(time.Minute)
		if stale := f.ofLane(lane); fresh != 7 || stale != 0 {
			t.Errorf("the front is %d, and %d a minute after the next search was due", fresh, stale)
		}
	})
}
